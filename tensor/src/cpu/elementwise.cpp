#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <functional>
#include <limits>
#include <type_traits>

#include "lockstep/internal/dispatch.h"
#include "lockstep/internal/elementary.h"

#include "cpu/cpu_backend.h"
#include "cpu/simd/kernels.h"
#include "cpu/strided_loop.h"

namespace lockstep::cpu {
namespace {

namespace elementary = internal::elementary;
using internal::with_element_type;

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (std::integral<To> && std::integral<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::integral<To>) {
    // C++ leaves NaN and numbers beyond int64 undefined.
    const auto real = static_cast<float>(value);
    const bool fits = std::abs(real) < 0x1p63F;
    return static_cast<To>(fits ? static_cast<int64_t>(real) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(static_cast<float>(value));
  }
}

/// Integers wrap around instead of overflowing.
template <typename Operation, typename T>
T wrapping(T a, T b) {
  if constexpr (std::integral<T>) {
    return static_cast<T>(Operation()(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  } else {
    return Operation()(a, b);
  }
}

/// Without a branch, which would be mispredicted half of the time.
float zero_if(bool condition, float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) &
                              (static_cast<uint32_t>(condition) - 1));
}

// The loops for neighbouring elements are spelled out, so that the compiler vectorises them.

template <typename In, typename Function>
void map(Tensor& out, const Tensor& x, Function function) {
  using Out = std::invoke_result_t<Function, In>;
  compute_as(dtype_of<Out>(), out, [&](Tensor& result) {
    for_each_run(result, {x.to(dtype_of<In>())}, [function](const Run& run) {
      auto* to = run.first<Out>(0);
      const auto* from = run.first<In>(1);
      const auto [addresses, steps, count] = run;
      if (steps[0] == 1 && steps[1] == 1) {
        for (int64_t i = 0; i < count; ++i) to[i] = function(from[i]);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * steps[0]] = function(from[i * steps[1]]);
      }
    });
  });
}

template <typename In, typename Function>
void map(Tensor& out, const Tensor& a, const Tensor& b, Function function) {
  using Out = std::invoke_result_t<Function, In, In>;
  compute_as(dtype_of<Out>(), out, [&](Tensor& result) {
    for_each_run(result, {a.to(dtype_of<In>()), b.to(dtype_of<In>())}, [function](const Run& run) {
      auto* to = run.first<Out>(0);
      const auto* left = run.first<In>(1);
      const auto* right = run.first<In>(2);
      const auto [addresses, steps, count] = run;
      if (steps[0] == 1 && steps[1] == 1 && steps[2] == 1) {
        for (int64_t i = 0; i < count; ++i) to[i] = function(left[i], right[i]);
      } else if (steps[0] == 1 && steps[1] == 1 && steps[2] == 0) {
        const In number = *right;
        for (int64_t i = 0; i < count; ++i) to[i] = function(left[i], number);
      } else {
        for (int64_t i = 0; i < count; ++i) {
          to[i * steps[0]] = function(left[i * steps[1]], right[i * steps[2]]);
        }
      }
    });
  });
}

/// `out` is dense.
void map_by_kernel(Tensor& out, const Tensor& x, MapKernel* kernel) {
  compute_as(DType::float32, out, [&](Tensor& result) {
    const Tensor input = internal::same_layout(x, result) ? widened(x) : result.copy_from(x);
    for_each_run(result, {input}, [kernel](const Run& run) {
      kernel(run.first<float>(0), run.first<float>(1), run.count);
    });
  });
}

/// T is float or int64_t.
template <typename T>
void unary_in(Tensor& out, UnaryOp op, const Tensor& x) {
  const auto exact = [&](auto function) { map<T>(out, x, function); };
  switch (op) {
    case UnaryOp::negate: return exact([](T v) { return wrapping<std::multiplies<>, T>(v, -1); });
    case UnaryOp::abs:
      return exact([](T v) { return v <= 0 ? wrapping<std::minus<>, T>(0, v) : v; });
    case UnaryOp::sign:
      return exact([](T v) { return static_cast<T>(v > 0) - static_cast<T>(v < 0); });
    case UnaryOp::relu: return exact([](T v) { return v < 0 ? T{0} : v; });
    case UnaryOp::exp: return map_by_kernel(out, x, kernels().pointwise->exp);
    case UnaryOp::log: return map_by_kernel(out, x, kernels().pointwise->log);
    case UnaryOp::sqrt: return map<float>(out, x, [](float v) { return std::sqrt(v); });
    case UnaryOp::tanh: return map_by_kernel(out, x, kernels().pointwise->tanh);
    case UnaryOp::sigmoid: return map_by_kernel(out, x, kernels().pointwise->sigmoid);
  }
}

/// Returns whether the exponent is one of so many halves.
template <int... Halves>
bool power_if_among(Tensor& out, const Tensor& x, float exponent) {
  const auto try_one = [&]<int Count>(std::integral_constant<int, Count>) {
    if (2 * exponent != Count) return false;
    map<float>(out, x, [](float v) { return elementary::pow_halves<Count>(v); });
    return true;
  };
  return (try_one(std::integral_constant<int, Halves>()) || ...);
}

void power(Tensor& out, const Tensor& x, float exponent) {
  // The common exponents, and those of their gradients.
  if (power_if_among<-6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8>(out, x, exponent)) return;
  map<float>(out, x, [exponent](float v) { return elementary::pow(v, exponent); });
}

template <typename T>
void binary_in(Tensor& out, BinaryOp op, const Tensor& a, const Tensor& b) {
  const auto exact = [&](auto function) { map<T>(out, a, b, function); };
  const auto real = [&](auto function) { map<float>(out, a, b, function); };
  switch (op) {
    case BinaryOp::add: return exact([](T x, T y) { return wrapping<std::plus<>>(x, y); });
    case BinaryOp::subtract: return exact([](T x, T y) { return wrapping<std::minus<>>(x, y); });
    case BinaryOp::multiply:
      return exact([](T x, T y) { return wrapping<std::multiplies<>>(x, y); });
    case BinaryOp::divide: return real([](float x, float y) { return x / y; });
    case BinaryOp::power: return power(out, a, b.item());
    case BinaryOp::maximum: return exact([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    case BinaryOp::minimum: return exact([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    case BinaryOp::relu_backward: return real([](float x, float y) { return zero_if(y <= 0, x); });
    case BinaryOp::equal: return exact([](T x, T y) { return static_cast<uint8_t>(x == y); });
    case BinaryOp::not_equal: return exact([](T x, T y) { return static_cast<uint8_t>(x != y); });
    case BinaryOp::less: return exact([](T x, T y) { return static_cast<uint8_t>(x < y); });
    case BinaryOp::less_equal: return exact([](T x, T y) { return static_cast<uint8_t>(x <= y); });
  }
}

}  // namespace

void CpuBackend::copy(Tensor& out, const Tensor& source) {
  with_element_type(out.dtype(), [&]<typename To>(To) {
    with_element_type(source.dtype(), [&]<typename From>(From) {
      map<From>(out, source, [](From value) { return convert<To>(value); });
    });
  });
}

void CpuBackend::fill(Tensor& out, Scalar value) {
  with_element_type(out.dtype(), [&]<typename T>(T) {
    const bool truncates =
        value.is_floating() && std::integral<T> && std::abs(value.real()) < 0x1p63;
    const int64_t integer = truncates ? static_cast<int64_t>(value.real()) : value.integer();
    const T element = std::integral<T> ? convert<T>(integer) : convert<T>(value.real());
    for_each_run(out, {}, [element](const Run& run) {
      auto* to = run.first<T>(0);
      if (run.steps[0] == 1) {
        std::fill_n(to, run.count, element);
      } else {
        for (int64_t i = 0; i < run.count; ++i) to[i * run.steps[0]] = element;
      }
    });
  });
}

void CpuBackend::unary(Tensor& out, UnaryOp op, const Tensor& x) {
  if (is_floating(x.dtype())) {
    unary_in<float>(out, op, x);
  } else {
    unary_in<int64_t>(out, op, x);
  }
}

void CpuBackend::binary(Tensor& out, BinaryOp op, const Tensor& a, const Tensor& b) {
  if (is_floating(a.dtype()) || is_floating(b.dtype())) {
    binary_in<float>(out, op, a, b);
  } else {
    binary_in<int64_t>(out, op, a, b);
  }
}

void CpuBackend::where(Tensor& out, const Tensor& condition, const Tensor& a, const Tensor& b) {
  with_element_type(out.dtype(), [&]<typename T>(T) {
    for_each_run(out, {condition, a, b}, [](const Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        const int source = run.first<uint8_t>(1)[i * run.steps[1]] != 0 ? 2 : 3;
        run.first<T>(0)[i * run.steps[0]] = run.first<T>(source)[i * run.steps[source]];
      }
    });
  });
}

}  // namespace lockstep::cpu
