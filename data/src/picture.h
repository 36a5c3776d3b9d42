#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

struct Box {
  int64_t top;
  int64_t left;
  Size2d size;
};

/// The pixels of a C,H,W tensor, for plain loops. Loader threads use these in place of tensor
/// operations, which cost more per call and would compete for the threads that train the model.
template <typename T>
struct PictureView {
  explicit PictureView(const Tensor& picture)
      : pixels(picture.data<T>()),
        channels(picture.shape()[0]),
        height(picture.shape()[1]),
        width(picture.shape()[2]),
        channel_stride(picture.strides()[0]),
        row_stride(picture.strides()[1]),
        column_stride(picture.strides()[2]) {}

  /// Of memory that is packed channels-last.
  PictureView(const T* first, int64_t channel_count, Size2d size)
      : pixels(first),
        channels(channel_count),
        height(size.height),
        width(size.width),
        channel_stride(1),
        row_stride(size.width * channel_count),
        column_stride(channel_count) {}

  void transpose() {
    std::swap(height, width);
    std::swap(row_stride, column_stride);
  }

  void crop(int64_t top, int64_t left, Size2d size) {
    pixels += top * row_stride + left * column_stride;
    height = size.height;
    width = size.width;
  }

  void mirror() {
    pixels += std::max<int64_t>(width - 1, 0) * column_stride;
    column_stride = -column_stride;
  }

  /// Writes the pixels channels-last, starting a row every `out_row_stride` elements.
  void copy_to(T* out, int64_t out_row_stride) const {
    const bool packed = column_stride == channels && (channel_stride == 1 || channels == 1);
    if (packed && row_stride == width * channels && out_row_stride == row_stride) {
      std::copy_n(pixels, height * row_stride, out);
      return;
    }
    for (int64_t y = 0; y < height; ++y) {
      const T* from = pixels + y * row_stride;
      T* to = out + y * out_row_stride;
      if (packed) {
        std::copy_n(from, width * channels, to);
      } else {
        gather_row(from, to);
      }
    }
  }

  const T* pixels;
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t channel_stride;
  int64_t row_stride;
  int64_t column_stride;

 private:
  // Without __restrict, each byte written could be one of the members, which would be read again.
  void gather_row(const T* from, T* __restrict to) const {
    if (channels == 3 && channel_stride == 1) {  // A colour picture that is mirrored or turned.
      for (int64_t x = 0; x < width; ++x)
        std::memcpy(to + 3 * x, from + x * column_stride, 3 * sizeof(T));
      return;
    }
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t x = 0; x < width; ++x) {
        to[x * channels + c] = from[c * channel_stride + x * column_stride];
      }
    }
  }
};

/// Channels-last, so that it goes into a batch with a single copy.
inline Tensor empty_picture(int64_t channels, Size2d size) {
  return Tensor::empty({size.height, size.width, channels}, {.dtype = DType::uint8})
      .permute({2, 0, 1});
}

inline Tensor copy_picture(const PictureView<uint8_t>& view) {
  Tensor result = empty_picture(view.channels, {view.height, view.width});
  view.copy_to(result.mutable_data<uint8_t>(), view.width * view.channels);
  return result;
}

}  // namespace lockstep::data
