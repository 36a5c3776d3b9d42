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

/// In the whole batch.
inline int64_t pixel_count(const Tensor& images) {
  return images.numel() / images.size(1);
}

/// Some channels of some pixels, which are numbered through the batch.
inline Span span_of(const Images<const float>& images, Range pixels, Range channels) {
  const float* first = images.first + pixels.begin * images.channels + channels.begin;
  if (channels.size() == images.channels) return {first, pixels.size() * images.channels};
  return {first, channels.size(), pixels.size(), images.channels};
}

}  // namespace lockstep::cpu
