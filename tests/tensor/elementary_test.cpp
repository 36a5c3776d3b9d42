#include "lockstep/internal/elementary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "lockstep/internal/digest.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

// A digest here must be the same on every system. To change one is to change the arithmetic.

namespace lockstep {
namespace {

namespace elementary = internal::elementary;

/// Compares results with more precise ones, and keeps their bits.
template <typename Real>
class Results {
 public:
  explicit Results(double most_ulps) : most_ulps_(most_ulps) {}

  void add(Real argument, Real result, long double expected) {
    if (!agrees(result, expected) && failures_++ < 5) {
      ADD_FAILURE() << std::hexfloat << "at " << argument << " it is " << result << ", not "
                    << expected;
    }
    // Processors differ in a NaN's bits.
    results_.push_back(std::isnan(result) ? Limits::quiet_NaN() : result);
  }

  std::string digest() const {
    return internal::Digest()
        .add({reinterpret_cast<const char*>(results_.data()), results_.size() * sizeof(Real)})
        .finish()
        .substr(0, 16);
  }

 private:
  using Limits = std::numeric_limits<Real>;

  bool agrees(Real result, long double expected) const {
    if (std::isnan(expected)) return std::isnan(result);
    const auto rounded = static_cast<Real>(expected);
    if (std::signbit(result) != std::signbit(rounded)) return false;
    if (std::isinf(rounded) || expected == 0) return result == rounded;
    const int exponent = std::max(std::ilogb(expected) + 1, Limits::min_exponent);
    return std::abs(result - expected) < most_ulps_ * std::ldexp(1.0L, exponent - Limits::digits);
  }

  double most_ulps_;
  int failures_ = 0;
  std::vector<Real> results_;
};

/// The special numbers, and `count` each of all sizes, within `reach` of 0, and close to 1.
template <typename Real>
std::vector<Real> arguments(int count, double reach) {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> values = {Limits::quiet_NaN()};
  for (const Real value : {Real{0}, Limits::denorm_min(), Limits::min() / 3, Limits::min(),
                           Real{0.5}, Real{1}, Real{2}, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  Rng rng(1);
  for (int i = 0; i < count; ++i) {
    using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
    const auto any = std::bit_cast<Real>(static_cast<Bits>(rng.next()));
    if (!std::isnan(any)) values.push_back(any);
    values.push_back(static_cast<Real>((2 * rng.uniform() - 1) * reach));
    values.push_back(static_cast<Real>(1 + std::ldexp(rng.uniform() - 0.5, -(i % 20))));
  }
  return values;
}

/// Goes through a tensor, and so through the vectorised loops.
void add_floats(Results<float>& results, const std::vector<float>& xs,
                const std::function<Tensor(const Tensor&)>& function,
                const std::function<double(double)>& reference) {
  const std::vector<float> ys = function(Tensor::from(xs)).to_vector();
  for (size_t i = 0; i < xs.size(); ++i) results.add(xs[i], ys[i], reference(xs[i]));
}

std::string digest_of_floats(Tensor (*function)(const Tensor&), double (*reference)(double),
                             double reach) {
  Results<float> results(1);
  add_floats(results, arguments<float>(10'000, reach), function, reference);
  return results.digest();
}

TEST(Elementary, ExpOfFloats) {
  EXPECT_EQ(digest_of_floats(exp, [](double x) { return std::exp(x); }, 110), "01b31551e1ed6b36");
  EXPECT_EQ(exp(Tensor::zeros({})).item(), 1);
}

TEST(Elementary, LogOfFloats) {
  EXPECT_EQ(digest_of_floats(log, [](double x) { return std::log(x); }, 4), "426a3e50430212b1");
}

TEST(Elementary, TanhOfFloats) {
  EXPECT_EQ(digest_of_floats(tanh, [](double x) { return std::tanh(x); }, 11), "cc0529847acd1280");
  EXPECT_EQ(tanh(Tensor::from<float>({-INFINITY, 10})).to_vector(), std::vector<float>({-1, 1}));
}

TEST(Elementary, SigmoidOfFloats) {
  const auto reference = [](double x) { return 1 / (1 + std::exp(-x)); };
  EXPECT_EQ(digest_of_floats(sigmoid, reference, 120), "bf54f23cf00f598b");
  EXPECT_EQ(sigmoid(Tensor::from<float>({-INFINITY, 0, 20})).to_vector(),
            std::vector<float>({0, 0.5, 1}));
}

TEST(Elementary, PowOfFloats) {
  std::vector<float> exponents = arguments<float>(10, 300);
  for (int halves = -11; halves <= 11; ++halves)
    exponents.push_back(static_cast<float>(halves) / 2);
  exponents.insert(exponents.end(), {0x1p23F - 0.5F, 0x1p23F + 1, 0x1p24F - 1, 0x1p24F, -1e9F});
  const std::vector<float> bases = arguments<float>(300, 3);
  Results<float> results(1);
  for (const double y : exponents) {
    SCOPED_TRACE(y);
    add_floats(
        results, bases, [&](const Tensor& x) { return pow(x, y); },
        [&](double x) { return std::pow(x, y); });
  }
  EXPECT_EQ(results.digest(), "08cb2f0dfc0636d5");
}

TEST(Elementary, PowOfFloatsIsExactWhereItCanBe) {
  for (int n = -149; n <= 127; ++n) {
    EXPECT_EQ(pow(Tensor::full({}, 2), n).item(), std::ldexp(1.0F, n)) << n;
  }
  EXPECT_EQ(pow(Tensor::full({}, -3), 15).item(), -14'348'907);
  EXPECT_EQ(pow(Tensor::full({}, 81), 0.25).item(), 3);
  Rng rng(2);
  const Tensor x = rand({1000}, rng) * 100;
  EXPECT_EQ(pow(x, 1).to_vector(), x.to_vector());
  EXPECT_EQ(pow(x, 2).to_vector(), (x * x).to_vector());
  EXPECT_EQ(pow(x, -1).to_vector(), (1 / x).to_vector());
  EXPECT_EQ(pow(x, 0.5).to_vector(), sqrt(x).to_vector());
}

TEST(Elementary, StridesChangeNoBit) {
  Rng rng(3);
  const Tensor column = (rand({500, 2}, rng) * 9).select(1, 0);
  const auto all_of = [](const Tensor& x) {
    return cat({exp(x), log(x), tanh(x), sigmoid(x), pow(x, 1.7)}).to_vector();
  };
  EXPECT_EQ(all_of(column), all_of(column.contiguous()));
}

TEST(Elementary, ExpOfDoubles) {
  Results<double> results(1);
  for (const long double x : arguments<double>(3000, 750)) {
    const auto argument = static_cast<double>(x);
    results.add(argument, elementary::exp(argument), std::exp(x));
  }
  EXPECT_EQ(results.digest(), "f156b083e7923a25");
  EXPECT_EQ(elementary::exp(0.0), 1);
}

TEST(Elementary, LogOfDoubles) {
  Results<double> results(1);
  for (const long double x : arguments<double>(3000, 4)) {
    const auto argument = static_cast<double>(x);
    results.add(argument, elementary::log(argument), std::log(x));
  }
  EXPECT_EQ(results.digest(), "9baa9c015cdc11d2");
}

TEST(Elementary, WholePowersOfDoubles) {
  Results<double> results(3);
  for (const int64_t n : {0, 1, 2, 3, 10, 1001, 1'000'000, -1, -2, -7}) {
    SCOPED_TRACE(n);
    for (const double x : arguments<double>(300, 2)) {
      // A negative exponent takes the reciprocal last, of a number that must be in range.
      const long double expected = std::pow(static_cast<long double>(x), n);
      if (n < 0 && std::isnormal(x) && !std::isnormal(static_cast<double>(1 / expected))) continue;
      results.add(x, elementary::pow(x, n), expected);
    }
  }
  EXPECT_EQ(results.digest(), "f7f40ea957db0fc7");
  EXPECT_EQ(elementary::pow(10.0, 22), 1e22);
  EXPECT_EQ(elementary::pow(0.5, 1074), 0x1p-1074);
  EXPECT_EQ(elementary::pow(0.999, std::numeric_limits<int64_t>::max()), 0);
}

TEST(Elementary, SineAndCosineOfDoubles) {
  constexpr long double pi = std::numbers::pi_v<long double>;
  // Reduced exactly first, or the rounding of pi would swamp the results near a zero.
  const auto sin_pi = [](long double x) {
    const long double turn = std::remainder(x, 2.0L);
    return std::sin(pi * (std::abs(turn) > 0.5L ? std::copysign(1.0L, turn) - turn : turn));
  };
  Results<double> results(2);
  for (const double x : arguments<double>(3000, 4)) {
    const auto [sin, cos] = elementary::sin_cos_pi(x);
    // The sign of a zero is not promised.
    results.add(x, sin + 0, sin_pi(x) + 0);
    results.add(x, cos + 0, sin_pi(0.5L - std::abs(std::remainder(x, 2.0))) + 0);
  }
  EXPECT_EQ(results.digest(), "2c5e95d64b8cec1f");
  EXPECT_EQ(elementary::sin_cos_pi(0).cos, 1);
  EXPECT_EQ(elementary::sin_cos_pi(1).cos, -1);
}

TEST(Elementary, NormalNumbersHaveTheSameBitsEverywhere) {
  Rng rng(4);
  EXPECT_EQ(internal::Digest().add_elements(randn({10'000}, rng)).finish().substr(0, 16),
            "eba9e87d430cf539");
}

}  // namespace
}  // namespace lockstep
