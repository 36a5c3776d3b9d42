#include <algorithm>
#include <vector>

#include "cpu/cpu_backend.h"
#include "cpu/images.h"
#include "cpu/parallel.h"

namespace lockstep::cpu {
namespace {

/// The input rows and columns behind each output row and column, without the padding.
class Windows {
 public:
  Windows(const PoolWindows& windows, const Shape& input, const Shape& output)
      : windows_(windows),
        rows_(along(&Size2d::height, input[2], output[2])),
        columns_(along(&Size2d::width, input[3], output[3])) {}

  const Range* rows() const { return rows_.data(); }
  const Range* columns() const { return columns_.data(); }

  /// Calls visit(output pixel, input pixel, share) for each pixel of each window of one map.
  template <typename Visit>
  void for_each_pair(int64_t input_width, const Visit& visit) const {
    int64_t pixel = 0;
    for (const Range rows : rows_) {
      for (const Range columns : columns_) {
        const int64_t area = windows_.adaptive ? rows.size() * columns.size()
                                               : windows_.kernel.height * windows_.kernel.width;
        for (int64_t y = rows.begin; y < rows.end; ++y) {
          for (int64_t x = columns.begin; x < columns.end; ++x) {
            visit(pixel, y * input_width + x, 1.0F / static_cast<float>(area));
          }
        }
        ++pixel;
      }
    }
  }

 private:
  std::vector<Range> along(int64_t Size2d::* axis, int64_t input, int64_t output) const {
    std::vector<Range> ranges(output);
    for (int64_t i = 0; i < output; ++i) {
      const int64_t start = i * windows_.stride.*axis - windows_.padding.*axis;
      ranges[i] = windows_.adaptive ? Range{i * input / output, divide_up((i + 1) * input, output)}
                                    : Range{std::max<int64_t>(start, 0),
                                            std::min(start + windows_.kernel.*axis, input)};
    }
    return ranges;
  }

  PoolWindows windows_;
  std::vector<Range> rows_;
  std::vector<Range> columns_;
};

int64_t sample_size(const Tensor& images) {
  return images.numel() / images.size(0);
}

Pieces sample_pieces(const Tensor& images) {
  return {images.size(0), elements_per_task / sample_size(images)};
}

/// Zeroes each sample of `out`, and has add(sample, to, from) add to it from that of `source`.
template <typename Add>
void accumulate_samples(Tensor& out, const Tensor& source, const Add& add) {
  const Tensor from = widened(source);
  compute_as(DType::float32, out, [&](Tensor& result) {
    auto* first = result.mutable_data<float>();
    parallel_for(sample_pieces(out.numel() > from.numel() ? out : from), [&](Range samples) {
      for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
        float* to = first + sample * sample_size(out);
        std::fill_n(to, sample_size(out), 0.0F);
        add(sample, to, from.data<float>() + sample * sample_size(from));
      }
    });
  });
}

void add_scaled(float* to, const float* from, float scale, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += scale * from[i];
}

}  // namespace

void CpuBackend::max_pool2d(MaxPooled& out, const Tensor& input, const PoolWindows& windows) {
  const Windows ranges(windows, input.shape(), out.values.shape());
  const Tensor wide = widened(input);
  compute_as(DType::float32, out.values, [&](Tensor& values) {
    const MaxPool pool{writable_images(values), writable_images<int32_t>(out.positions),
                       readable_images(wide), ranges.rows(), ranges.columns()};
    parallel_for(sample_pieces(input), [&](Range samples) { kernels().max_pool(pool, samples); });
  });
}

void CpuBackend::max_pool2d_backward(Tensor& out, const Tensor& grad, const Tensor& positions,
                                     const PoolWindows& /*windows*/) {
  const int64_t channels = grad.size(1);
  const int64_t size = sample_size(grad);
  accumulate_samples(out, grad, [&](int64_t sample, float* to, const float* from) {
    const int32_t* position = positions.data<int32_t>() + sample * size;
    for (int64_t pixel = 0; pixel < size; pixel += channels) {
      for (int64_t c = 0; c < channels; ++c) {
        to[position[pixel + c] * channels + c] += from[pixel + c];
      }
    }
  });
}

void CpuBackend::avg_pool2d(Tensor& out, const Tensor& input, const PoolWindows& windows) {
  const Windows ranges(windows, input.shape(), out.shape());
  const int64_t channels = out.size(1);
  accumulate_samples(out, input, [&](int64_t, float* to, const float* from) {
    ranges.for_each_pair(input.size(3), [&](int64_t pooled, int64_t pixel, float share) {
      add_scaled(to + pooled * channels, from + pixel * channels, share, channels);
    });
  });
}

void CpuBackend::avg_pool2d_backward(Tensor& out, const Tensor& grad, const PoolWindows& windows) {
  const Windows ranges(windows, out.shape(), grad.shape());
  const int64_t channels = out.size(1);
  accumulate_samples(out, grad, [&](int64_t, float* to, const float* from) {
    ranges.for_each_pair(out.size(3), [&](int64_t pooled, int64_t pixel, float share) {
      add_scaled(to + pixel * channels, from + pooled * channels, share, channels);
    });
  });
}

}  // namespace lockstep::cpu
