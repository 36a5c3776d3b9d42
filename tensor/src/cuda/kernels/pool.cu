#include <cmath>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/launch.cuh"
#include "cuda/memory.h"

// A thread makes `Width` channels of one pixel of the result. So backward gathers from the windows
// that cover a pixel, where scattering would need atomic additions, which have no fixed order.
namespace lockstep::cuda {
namespace {

struct Span {
  int64_t begin;
  int64_t end;
};

/// The windows along the height or the width.
struct Side {
  Side(const PoolWindows& windows, int64_t Size2d::* axis, int64_t input_size, int64_t pooled_size)
      : input(input_size),
        pooled(pooled_size),
        kernel(windows.kernel.*axis),
        stride(windows.stride.*axis),
        padding(windows.padding.*axis),
        adaptive(windows.adaptive) {}

  /// The pixels in a window, without the padding.
  __device__ Span pixels_in(int64_t window) const {
    if (adaptive) return {window * input / pooled, divide_up((window + 1) * input, pooled)};
    const int64_t start = window * stride - padding;
    return {larger<int64_t>(start, 0), smaller(start + kernel, input)};
  }

  __device__ Span windows_over(int64_t pixel) const {
    if (adaptive) return {pixel * pooled / input, divide_up((pixel + 1) * pooled, input)};
    const int64_t padded = pixel + padding;
    return {padded < kernel ? 0 : (padded - kernel) / stride + 1,
            smaller(padded / stride + 1, pooled)};
  }

  /// What an average divides by.
  __device__ float length_of(int64_t window) const {
    const Span pixels = pixels_in(window);
    return static_cast<float>(adaptive ? pixels.end - pixels.begin : kernel);
  }

  int64_t input;
  int64_t pooled;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  bool adaptive;
};

enum class Direction { forward, backward };

/// This thread's place in the result.
struct Pixel {
  int64_t index;
  int64_t sample;
  int64_t y;
  int64_t x;
  int64_t channel;
};

struct Pooling {
  Pooling(const PoolWindows& windows, const Shape& input, const Shape& pooled)
      : rows(windows, &Size2d::height, input[2], pooled[2]),
        columns(windows, &Size2d::width, input[3], pooled[3]),
        samples(input[0]),
        channels(input[1]) {}

  /// Calls visit(y, x, index) for each pixel of the other tensor that `pixel` depends on.
  template <Direction Way, typename Visit>
  __device__ void for_each_source(const Pixel& pixel, const Visit& visit) const {
    constexpr bool forward = Way == Direction::forward;
    const Span down = forward ? rows.pixels_in(pixel.y) : rows.windows_over(pixel.y);
    const Span across = forward ? columns.pixels_in(pixel.x) : columns.windows_over(pixel.x);
    const int64_t height = forward ? rows.input : rows.pooled;
    const int64_t width = forward ? columns.input : columns.pooled;
    for (int64_t y = down.begin; y < down.end; ++y) {
      for (int64_t x = across.begin; x < across.end; ++x) {
        visit(y, x, ((pixel.sample * height + y) * width + x) * channels + pixel.channel);
      }
    }
  }

  template <Direction Way>
  __device__ Pixel own_pixel(int pack_width) const {
    const int64_t height = Way == Direction::forward ? rows.pooled : rows.input;
    const int64_t width = Way == Direction::forward ? columns.pooled : columns.input;
    const int64_t index = thread_number() * pack_width;
    const int64_t pixel = index / channels;
    const int64_t line = pixel / width;
    return {index, line / height, line % height, pixel % width, index % channels};
  }

  Side rows;
  Side columns;
  int64_t samples;
  int64_t channels;
};

/// As in PyTorch, the first of equal values wins, and NaN beats everything.
template <typename T, int Width>
__global__ void pool_max(T* out, int32_t* positions, const T* input, Pooling pooling) {
  const Pixel pixel = pooling.own_pixel<Direction::forward>(Width);
  if (pixel.sample >= pooling.samples) return;
  Floats<Width> best{};
  Pack<int32_t, Width> places{};
  bool is_first = true;
  pooling.for_each_source<Direction::forward>(pixel, [&](int64_t y, int64_t x, int64_t at) {
    const Floats<Width> values = load<Width>(input + at);
    for (int i = 0; i < Width; ++i) {
      if (is_first || values[i] > best[i] || is_nan(values[i])) {
        best[i] = values[i];
        places.elements[i] = static_cast<int32_t>(y * pooling.columns.input + x);
      }
    }
    is_first = false;
  });
  store(out + pixel.index, best);
  *reinterpret_cast<Pack<int32_t, Width>*>(positions + pixel.index) = places;
}

template <typename T, int Width>
__global__ void unpool_max(T* out, const int32_t* positions, const T* grad, Pooling pooling) {
  const Pixel pixel = pooling.own_pixel<Direction::backward>(Width);
  if (pixel.sample >= pooling.samples) return;
  const auto own_place = static_cast<int32_t>(pixel.y * pooling.columns.input + pixel.x);
  Floats<Width> sums{};
  pooling.for_each_source<Direction::backward>(
      pixel, [&](int64_t /*y*/, int64_t /*x*/, int64_t at) {
        const auto places = *reinterpret_cast<const Pack<int32_t, Width>*>(positions + at);
        const Floats<Width> values = load<Width>(grad + at);
        for (int i = 0; i < Width; ++i) sums[i] += places.elements[i] == own_place ? values[i] : 0;
      });
  store(out + pixel.index, sums);
}

template <Direction Way, typename T, int Width>
__global__ void pool_average(T* out, const T* source, Pooling pooling) {
  const Pixel pixel = pooling.own_pixel<Way>(Width);
  if (pixel.sample >= pooling.samples) return;
  Floats<Width> sums{};
  pooling.for_each_source<Way>(pixel, [&](int64_t y, int64_t x, int64_t at) {
    constexpr bool forward = Way == Direction::forward;
    const float share = 1 / (pooling.rows.length_of(forward ? pixel.y : y) *
                             pooling.columns.length_of(forward ? pixel.x : x));
    const Floats<Width> values = load<Width>(source + at);
    for (int i = 0; i < Width; ++i) sums[i] += share * values[i];
  });
  store(out + pixel.index, sums);
}

template <Direction Way>
void average(const Stream& stream, Tensor& out, const Tensor& source, const Pooling& pooling) {
  with_type_and_width(out.dtype(), out.size(1), [&]<typename T, int Width>(T, WidthOf<Width>) {
    launch(stream, line_of(out.numel() / Width), pool_average<Way, T, Width>,
           mutable_address_of<T>(out), address_of<T>(source), pooling);
  });
}

}  // namespace

void CudaBackend::max_pool2d(MaxPooled& out, const Tensor& input, const PoolWindows& windows) {
  const Tensor x = aligned(input);
  with_type_and_width(x.dtype(), x.size(1), [&]<typename T, int Width>(T, WidthOf<Width>) {
    launch(stream_, line_of(out.values.numel() / Width), pool_max<T, Width>,
           mutable_address_of<T>(out.values), mutable_address_of<int32_t>(out.positions),
           address_of<T>(x), Pooling(windows, x.shape(), out.values.shape()));
  });
}

void CudaBackend::max_pool2d_backward(Tensor& out, const Tensor& grad, const Tensor& positions,
                                      const PoolWindows& windows) {
  const Tensor source = aligned(grad);
  with_type_and_width(out.dtype(), out.size(1), [&]<typename T, int Width>(T, WidthOf<Width>) {
    launch(stream_, line_of(out.numel() / Width), unpool_max<T, Width>, mutable_address_of<T>(out),
           address_of<int32_t>(positions), address_of<T>(source),
           Pooling(windows, out.shape(), grad.shape()));
  });
}

void CudaBackend::avg_pool2d(Tensor& out, const Tensor& input, const PoolWindows& windows) {
  average<Direction::forward>(stream_, out, aligned(input), {windows, input.shape(), out.shape()});
}

void CudaBackend::avg_pool2d_backward(Tensor& out, const Tensor& grad, const PoolWindows& windows) {
  average<Direction::backward>(stream_, out, aligned(grad), {windows, out.shape(), grad.shape()});
}

}  // namespace lockstep::cuda
