#include <array>
#include <numbers>

#include "lockstep/internal/elementary.h"

#include "cpu/simd/declarations.h"
#include "cpu/simd/elementary.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr uint32_t sign_bit = 0x80000000;

[[gnu::always_inline]] inline Vec magnitude(Vec x) {
  return Vec(BitsVec(x) & ~sign_bit);
}

/// The standard normal distribution at a distance from its mean, as two factors. Their product is
/// the probability beyond that distance.
struct NormalTail {
  /// Further out, the tail counts as zero. Tiny numbers would soon become slow, subnormal ones.
  static constexpr float reach = 8;

  [[gnu::always_inline]] explicit NormalTail(Vec distance) {
    // A minimax fit in 4 / (4 + distance), good to 1e-8 in the product and 3e-6 of it.
    constexpr std::array series{0.098518528F,  0.114823692F, 0.0154734477F, 0.298426092F,
                                -0.284582138F, 0.350995213F, -0.0936548635F};
    const Vec t = 4.0F / (distance + 4.0F);
    const Vec unbounded = exp_in_range(distance * distance * -0.5F);
    bell = distance > reach ? Vec{} : unbounded;
    ratio = polynomial(series, t) * t;
  }

  Vec bell;  ///< exp(-distance^2 / 2)
  Vec ratio;
};

struct Erf {
  [[gnu::always_inline]] static Vec value(Vec x) {
    // A minimax fit of erf(x) / x - 1 in x^2, up to 1. There, 1 minus the tails loses no digits.
    constexpr std::array series{0.128379166F,   -0.37612626F,     0.112835854F,   -0.0268538091F,
                                0.00518832263F, -0.000801014423F, 7.85367592e-05F};
    const Vec size = magnitude(x);
    const NormalTail tail(size * std::numbers::sqrt2_v<float>);
    const Vec near = fma(polynomial(series, size * size), size, size);
    const Vec far = fma(tail.bell * -2.0F, tail.ratio, broadcast(1));
    return Vec(BitsVec(size < 1.0F ? near : far) | (BitsVec(x) & sign_bit));
  }
  [[gnu::always_inline]] static Vec slope(Vec x) {
    return exp(-x * x) * (2 * std::numbers::inv_sqrtpi_v<float>);
  }
};

struct Gelu {
  [[gnu::always_inline]] static Vec value(Vec x) {
    const NormalTail tail(magnitude(x));
    const Vec beyond = tail.bell * tail.ratio;
    return x * (x < 0.0F ? beyond : 1.0F - beyond);
  }
  [[gnu::always_inline]] static Vec slope(Vec x) {
    constexpr auto peak = static_cast<float>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    const Vec distance = magnitude(x);
    const NormalTail tail(distance);
    const Vec on_the_left = tail.bell * fma(-peak, distance, tail.ratio);
    return x < 0.0F ? on_the_left : 1.0F - on_the_left;
  }
};

/// x sigmoid(Gate::value(x)).
template <typename Gate>
struct Gated {
  [[gnu::always_inline]] static Vec value(Vec x) { return x / (1.0F + exp(-Gate::value(x))); }
  [[gnu::always_inline]] static Vec slope(Vec x) {
    const Vec sigmoid = 1.0F / (1.0F + exp(-Gate::value(x)));
    return sigmoid * fma(x * (1.0F - sigmoid), Gate::slope(x), broadcast(1));
  }
};

struct LinearGate {
  static Vec value(Vec x) { return x; }
  static Vec slope(Vec /*x*/) { return broadcast(1); }
};

/// (1 + tanh(u)) / 2 is sigmoid(2 u).
struct CubicGate {
  static constexpr auto linear =
      static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  static constexpr float cubic = 0.044715F * linear;

  static Vec value(Vec x) { return x * fma(cubic, x * x, broadcast(linear)); }
  static Vec slope(Vec x) { return fma(3 * cubic, x * x, broadcast(linear)); }
};

/// out = function(inputs...). A function is one long chain of operations that wait for each other,
/// so two vectors take it side by side, and the compiler is told to interleave them.
template <typename Function, typename... Floats>
[[gnu::flatten]] void map_vectors(Function function, float* out, int64_t count,
                                  const Floats*... inputs) {
  constexpr int64_t floats_per_page = 1024;
  int64_t done = 0;
  for (; done + 2 * int64_t{lanes} <= count; done += 2 * int64_t{lanes}) {
    (prefetch(inputs + done + floats_per_page), ...);
    prefetch(out + done + floats_per_page);
    const Vec first = function(load(inputs + done)...);
    const Vec second = function(load(inputs + done + lanes)...);
    store(out + done, first);
    store(out + done + lanes, second);
  }
  for_each_vector(count - done, [&](int64_t i, auto access) {
    access.store(out + done + i, function(access.load(inputs + done + i)...));
  });
}

template <typename Function>
void activate(float* out, const float* x, int64_t count) {
  map_vectors([](Vec value) { return Function::value(value); }, out, count, x);
}

template <typename Function>
void activate_backward(float* out, const float* grad, const float* x, int64_t count) {
  map_vectors([](Vec factor, Vec value) { return factor * Function::slope(value); }, out, count,
              grad, x);
}

template <typename Function>
constexpr ActivationKernels both_passes{activate<Function>, activate_backward<Function>};

/// The compiler vectorises it.
template <float Function(float)>
void map_floats(float* out, const float* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = Function(x[i]);
}

}  // namespace

constinit const PointwiseKernels pointwise = {
    .exp = map_floats<internal::elementary::exp<float>>,
    .log = map_floats<internal::elementary::log<float>>,
    .tanh = map_floats<internal::elementary::tanh>,
    .sigmoid = map_floats<internal::elementary::sigmoid>,
    .erf = both_passes<Erf>,
    .gelu = both_passes<Gelu>,
    .gelu_tanh = both_passes<Gated<CubicGate>>,
    .silu = both_passes<Gated<LinearGate>>,
};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
