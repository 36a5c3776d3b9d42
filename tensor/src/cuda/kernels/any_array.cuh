#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "lockstep/internal/cuda/runtime.h"

#include "cuda/kernels/packs.cuh"

namespace lockstep::cuda {

/// Elements whose type is known only at run time. All threads take the same branch, so one kernel
/// serves every type at little cost. Values are float or int64_t, and convert as on the CPU.
struct AnyArray {
  AnyArray() = default;
  AnyArray(const Tensor& tensor)
      : AnyArray(const_cast<std::byte*>(address_of(tensor)), tensor.dtype()) {}
  constexpr AnyArray(std::byte* first, DType type) : address(first), dtype(type) {}

  static AnyArray to_write(Tensor& tensor) { return {mutable_address_of(tensor), tensor.dtype()}; }

  /// An int64_t can be read only from integers.
  template <typename Value>
  __device__ Value read(int64_t index) const {
    if constexpr (std::is_floating_point_v<Value>) {
      if (dtype == DType::float32) return at<float>(index);
      if (dtype == DType::float16) return static_cast<float>(at<__half>(index));
      if (dtype == DType::bfloat16) return static_cast<float>(at<__nv_bfloat16>(index));
    }
    if (dtype == DType::uint8) return static_cast<Value>(at<uint8_t>(index));
    return static_cast<Value>(dtype == DType::int32 ? at<int32_t>(index) : at<int64_t>(index));
  }

  __device__ void write(int64_t index, float value) const {
    if (is_floating(dtype)) return write_real(index, value);
    const bool fits = fabsf(value) < 0x1p63F;
    write_integer(index, fits ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min());
  }

  __device__ void write(int64_t index, int64_t value) const {
    if (is_floating(dtype)) return write_real(index, static_cast<float>(value));
    write_integer(index, value);
  }

  std::byte* address = nullptr;
  DType dtype = DType::float32;

 private:
  template <typename T>
  __device__ T& at(int64_t index) const {
    return reinterpret_cast<T*>(address)[index];
  }

  __device__ void write_real(int64_t index, float value) const {
    if (dtype == DType::float32) at<float>(index) = value;
    if (dtype == DType::float16) at<__half>(index) = static_cast<__half>(value);
    if (dtype == DType::bfloat16) at<__nv_bfloat16>(index) = static_cast<__nv_bfloat16>(value);
  }

  __device__ void write_integer(int64_t index, int64_t value) const {
    if (dtype == DType::int64) at<int64_t>(index) = value;
    if (dtype == DType::int32) at<int32_t>(index) = static_cast<int32_t>(value);
    if (dtype == DType::uint8) at<uint8_t>(index) = static_cast<uint8_t>(value);
  }
};

/// The type in which to add and multiply values, so that integers wrap around.
template <typename Value>
using Wrapping = std::conditional_t<std::is_integral_v<Value>, uint64_t, float>;

template <typename Value>
__device__ bool is_nan(Value value) {
  return value != value;  // NOLINT(misc-redundant-expression): only NaN differs from itself.
}

// NaN wins, as in PyTorch.

template <typename Value>
__device__ Value larger(Value a, Value b) {
  return a > b || is_nan(a) ? a : b;
}

template <typename Value>
__device__ Value smaller(Value a, Value b) {
  return a < b || is_nan(a) ? a : b;
}

}  // namespace lockstep::cuda
