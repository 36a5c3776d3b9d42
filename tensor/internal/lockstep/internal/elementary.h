#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

// The elementary functions, with the same bits everywhere, which the C library's do not have. They
// use only operations whose results IEEE 754 fixes, and so must be compiled without contraction.
// Floats are within 1 ulp and doubles within a few, with the special cases of C.
//
// The inline ones have no branch and no table, so that a loop over them is vectorised.

namespace lockstep::internal::elementary {
namespace detail {

template <std::floating_point Real>
struct Format : std::numeric_limits<Real> {
  static constexpr bool is_float = std::same_as<Real, float>;
  using Bits = std::conditional_t<is_float, uint32_t, uint64_t>;

  static constexpr int fraction_bits = Format::digits - 1;
  static constexpr Bits bias = Format::max_exponent - 1;
  /// Adding it rounds a small number to an integer, and leaves that in the low bits of the sum.
  static constexpr Real rounder = Real{1.5} / Format::epsilon();

  /// log 2 in two parts. The first is so short that its product with an exponent is exact.
  // NOLINTBEGIN(modernize-use-std-numbers)
  static constexpr Real ln2_high = is_float ? 0x1.62e4p-1 : 0x1.62e42fefa2p-1;
  static constexpr Real ln2_low = (0x1.62e42fefa2p-1 - ln2_high) + 0x1.9ef35793c7673p-41;
  // NOLINTEND(modernize-use-std-numbers)
};

template <std::floating_point Real>
[[gnu::always_inline]] inline auto bits_of(Real x) {
  return std::bit_cast<typename Format<Real>::Bits>(x);
}

/// The compiler would turn some uses of ?: into branches.
template <std::floating_point Real>
[[gnu::always_inline]] inline Real select(bool condition, Real a, Real b) {
  const auto mask = -static_cast<typename Format<Real>::Bits>(condition);
  return std::bit_cast<Real>((bits_of(a) & mask) | (bits_of(b) & ~mask));
}

/// NaN stays.
template <std::floating_point Real>
[[gnu::always_inline]] inline Real at_most(Real x, Real limit) {
  return select(x > limit, limit, x);
}

/// 1 / first!, 1 / (first + step)!, and so on.
template <typename Real, int Count>
constexpr std::array<Real, Count> inverse_factorials(int first, int step) {
  std::array<Real, Count> terms{};
  for (int i = 0; i < Count; ++i) {
    double factorial = 1;
    for (int n = 2; n <= first + i * step; ++n) factorial *= n;
    terms[i] = static_cast<Real>(1 / factorial);
  }
  return terms;
}

/// 2 atanh(s) = 2 s + s^3 (2 / 3 + 2 s^2 / 5 + ...).
template <typename Real, int Count>
constexpr std::array<Real, Count> atanh_series() {
  std::array<Real, Count> terms{};
  for (int i = 0; i < Count; ++i) terms[i] = Real{2} / static_cast<Real>(2 * i + 3);
  return terms;
}

/// Horner's rule on pairs of terms, so that fewer operations wait for each other.
template <size_t First = 0, typename Real, size_t Count>
[[gnu::always_inline]] inline Real polynomial(const std::array<Real, Count>& terms, Real x) {
  if constexpr (First + 1 == Count) {
    return terms[First];
  } else if constexpr (First + 2 == Count) {
    return terms[First] + terms[First + 1] * x;
  } else {
    return (terms[First] + terms[First + 1] * x) + (x * x) * polynomial<First + 2>(terms, x);
  }
}

/// 2^k, for k in the low bits of the argument and in the range of normal numbers.
template <typename Real>
[[gnu::always_inline]] inline Real power_of_two(typename Format<Real>::Bits k) {
  return std::bit_cast<Real>((k + Format<Real>::bias) << Format<Real>::fraction_bits);
}

/// exp(x) = scale (1 + fraction), to 30 bits of the fraction, for x within 700 of zero.
struct RoughExp {
  [[gnu::always_inline]] explicit RoughExp(double x) {
    constexpr auto series = inverse_factorials<double, 8>(1, 1);
    const double rounded = x * std::numbers::log2e + Format<double>::rounder;
    const double r = x - (rounded - Format<double>::rounder) * std::numbers::ln2;
    scale = power_of_two<double>(bits_of(rounded));
    fraction = r * polynomial(series, r);
  }

  double scale;
  double fraction;
};

/// A positive, finite x as 2^exponent (1 + fraction), where the last is from sqrt(1/2) to sqrt(2).
template <typename Real>
struct Decomposed {
  [[gnu::always_inline]] explicit Decomposed(Real x) {
    using F = Format<Real>;
    const bool is_subnormal = x < F::min();
    const auto bits = bits_of(x * select(is_subnormal, 1 / F::epsilon(), Real{1}));
    const auto biased =
        (bits + bits_of(Real{1}) - bits_of(std::numbers::sqrt2_v<Real> / 2)) >> F::fraction_bits;
    exponent = std::bit_cast<Real>(bits_of(F::rounder) + biased) - (F::rounder + F::bias) -
               select(is_subnormal, Real{F::fraction_bits}, Real{0});
    fraction = std::bit_cast<Real>(bits - ((biased - F::bias) << F::fraction_bits)) - 1;
  }

  Real exponent;
  Real fraction;
};

template <std::floating_point Real>
[[gnu::always_inline]] inline bool is_positive_and_finite(Real x) {
  return bits_of(x) - 1 < bits_of(Format<Real>::max());
}

/// Infinity counts as one.
[[gnu::always_inline]] inline bool is_integer(float x) {
  const float size = at_most(std::abs(x), 0x1p23F);
  return (size + 0x1p23F) - 0x1p23F == size;
}

}  // namespace detail

template <std::floating_point Real>
[[gnu::always_inline]] inline Real exp(Real x) {
  using namespace detail;
  using F = Format<Real>;
  constexpr auto series = inverse_factorials<Real, F::is_float ? 6 : 12>(2, 1);
  constexpr Real limit = F::is_float ? 104 : 746;
  // A product that underflows is slow on some processors, and masks are full of minus infinity.
  const bool vanishes = x < -limit;
  x = select(vanishes, Real{0}, at_most(x, limit));

  // x = k log 2 + r, where r = high - low.
  const Real rounded = x * std::numbers::log2e_v<Real> + F::rounder;
  const Real k = rounded - F::rounder;
  const Real high = x - k * F::ln2_high;
  const Real low = k * F::ln2_low;
  const Real r = high - low;
  const Real exp_r = 1 + (high + (r * r * polynomial(series, r) - low));

  // 2^k may be out of range where the result is not.
  const auto half = bits_of(rounded) >> 1;
  const Real result =
      exp_r * power_of_two<Real>(half) * power_of_two<Real>(bits_of(rounded) - half);
  return select(vanishes, Real{0}, result);
}

template <std::floating_point Real>
[[gnu::always_inline]] inline Real log(Real x) {
  using namespace detail;
  using F = Format<Real>;
  constexpr auto series = atanh_series<Real, F::is_float ? 4 : 10>();
  const auto [k, f] = Decomposed(x);

  // log(1 + f) = 2 atanh(s), where 2 s = f - s f. So the rounding of s reaches only small terms.
  const Real s = f / (2 + f);
  const Real half_square = f * f / 2;
  const Real rest = s * (half_square + s * s * polynomial(series, s * s)) + k * F::ln2_low;
  const Real result = k * F::ln2_high + (f - (half_square - rest));

  const Real at_the_ends = select(x == 0, -F::infinity(), select(x < 0, F::quiet_NaN(), x));
  return select(is_positive_and_finite(x), result, at_the_ends);
}

[[gnu::always_inline]] inline float tanh(float x) {
  using namespace detail;
  const auto [scale, fraction] = RoughExp(2 * at_most(std::abs(x), 10.0F));
  const double exp_minus_one = scale * fraction + (scale - 1);
  return std::copysign(static_cast<float>(exp_minus_one / (exp_minus_one + 2)), x);
}

/// 1 / (1 + exp(-x)).
[[gnu::always_inline]] inline float sigmoid(float x) {
  using namespace detail;
  const auto [scale, fraction] = RoughExp(std::copysign(at_most(std::abs(x), 110.0F), -x));
  return static_cast<float>(1 / (scale * fraction + (scale + 1)));
}

[[gnu::always_inline]] inline float pow(float x, float y) {
  using namespace detail;
  using F = Format<float>;
  constexpr auto series = atanh_series<double, 6>();
  const float size = std::abs(x);
  const auto [k, f] = Decomposed(size);

  // Beyond the limit the result is 0 or infinity, as it is for the limit.
  const double exponent = std::copysign(at_most(std::abs(y), 0x1p32F), y);
  const double s = f / (2.0 + f);
  const double product =
      exponent * (k * std::numbers::ln2 + s * (2 + s * s * polynomial(series, s * s)));
  const auto [scale, fraction] = RoughExp(product);
  const auto in_range = static_cast<float>(scale * (1 + fraction));

  const auto rough_product = static_cast<float>(product);
  const float out_of_range = select(rough_product < 0, 0.0F, F::infinity());
  const float regular = select(std::abs(rough_product) > 110, out_of_range, in_range);
  const float if_negative = select(is_integer(y), regular, F::quiet_NaN());
  const float if_finite = select(x < 0, if_negative, regular);
  const float at_the_ends = select(y > 0, size, select(y < 0, 1 / size, y));
  const float result = select(is_positive_and_finite(size), if_finite, at_the_ends);

  const float sign = select(is_integer(y), select(is_integer(y / 2), 1.0F, x), 1.0F);
  return select(x == 1, 1.0F, select(y == 0, 1.0F, std::copysign(result, sign)));
}

/// pow(x, Halves / 2.0) for a small exponent, and much quicker.
template <int Halves>
[[gnu::always_inline]] inline float pow_halves(float x) {
  constexpr bool takes_root = Halves % 2 != 0;
  constexpr int factors = (Halves < 0 ? -Halves : Halves) / (takes_root ? 1 : 2);
  // Unlike sqrt, pow ignores the sign of zero and of infinity.
  const double base =
      takes_root ? std::sqrt(double{detail::select(x == -INFINITY, INFINITY, x + 0)}) : x;
  double product = 1;
  for (int i = 0; i < factors; ++i) product *= base;
  return static_cast<float>(Halves < 0 ? 1 / product : product);
}

double pow(double x, int64_t n);

struct SinCos {
  double sin;
  double cos;
};

/// Of pi x. They are exact where x is a multiple of 1 / 2.
SinCos sin_cos_pi(double x);

}  // namespace lockstep::internal::elementary
