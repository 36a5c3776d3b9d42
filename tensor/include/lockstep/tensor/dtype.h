#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

#include "lockstep/tensor/half.h"

namespace lockstep {

enum class DType { float32, float16, bfloat16, int64, int32, uint8 };

/// The C++ types that a tensor can hold.
template <typename T>
concept Element = std::same_as<T, float> || std::same_as<T, Float16> || std::same_as<T, BFloat16> ||
                  std::same_as<T, int64_t> || std::same_as<T, int32_t> || std::same_as<T, uint8_t>;

template <Element T>
constexpr DType dtype_of() {
  if (std::same_as<T, Float16>) return DType::float16;
  if (std::same_as<T, BFloat16>) return DType::bfloat16;
  if (std::same_as<T, int64_t>) return DType::int64;
  if (std::same_as<T, int32_t>) return DType::int32;
  if (std::same_as<T, uint8_t>) return DType::uint8;
  return DType::float32;
}

constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

/// Bytes per element.
size_t size_of(DType dtype);

std::string to_string(DType dtype);

/// A plain number that remembers whether it was written as an integer.
class Scalar {
 public:
  template <std::integral T>
  Scalar(T value) : real_(static_cast<double>(value)), integer_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  Scalar(T value) : real_(static_cast<double>(value)), floating_(true) {}

  bool is_floating() const { return floating_; }
  double real() const { return real_; }
  /// Exact beyond 2^53, where real() is not. Zero for a floating scalar.
  int64_t integer() const { return integer_; }

 private:
  double real_;
  int64_t integer_ = 0;
  bool floating_ = false;
};

}  // namespace lockstep
