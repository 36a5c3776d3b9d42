#pragma once

#include "lockstep/tensor/tensor.h"

#include "cpu/simd/kernels.h"

/// Channels-last tensors as the kernels see them.
namespace lockstep::cpu {

template <Element T = float>
Images<const T> readable_images(const Tensor& tensor) {
  return {tensor.data<T>(), tensor.size(2), tensor.size(3), tensor.size(1)};
}

template <Element T = float>
Images<T> writable_images(Tensor& tensor) {
  return {tensor.mutable_data<T>(), tensor.size(2), tensor.size(3), tensor.size(1)};
}

}  // namespace lockstep::cpu
