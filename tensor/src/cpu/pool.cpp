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

  const std::vector<Range>& rows() const { return rows_; }
  const std::vector<Range>& columns() const { return columns_; }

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

/// For each of `size` positions along an axis, the windows that hold it.
std::vector<Range> covering(const std::vector<Range>& windows, int64_t size) {
  std::vector<Range> ranges(size);
  for (int64_t i = 0; i < size; ++i) {
    ranges[i] = {std::ranges::upper_bound(windows, i, {}, &Range::end) - windows.begin(),
                 std::ranges::upper_bound(windows, i, {}, &Range::begin) - windows.begin()};
  }
  return ranges;
}

int64_t sample_size(const Tensor& images) {
  return images.numel() / images.size(0);
}

Pieces sample_pieces(const Tensor& images) {
  return {images.size(0), elements_per_task / sample_size(images)};
}

/// Zeroes each sample of `out`, and has add(to, from) add to it from that of `source`.
template <typename Add>
void accumulate_samples(Tensor& out, const Tensor& source, const Add& add) {
  const Tensor from = widened(source);
  compute_as(DType::float32, out, [&](Tensor& result) {
    auto* first = result.mutable_data<float>();
    parallel_for(sample_pieces(out.numel() > from.numel() ? out : from), [&](Range samples) {
      for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
        float* to = first + sample * sample_size(out);
        std::fill_n(to, sample_size(out), 0.0F);
        add(to, from.data<float>() + sample * sample_size(from));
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
                       readable_images(wide), ranges.rows().data(), ranges.columns().data()};
    parallel_for(sample_pieces(input), [&](Range samples) { kernels().max_pool(pool, samples); });
  });
}

void CpuBackend::max_pool2d_backward(Tensor& out, const Tensor& grad, const Tensor& positions,
                                     const PoolWindows& windows) {
  const Windows ranges(windows, out.shape(), grad.shape());
  const std::vector<Range> rows = covering(ranges.rows(), out.size(2));
  const std::vector<Range> columns = covering(ranges.columns(), out.size(3));
  const Tensor wide = widened(grad);
  compute_as(DType::float32, out, [&](Tensor& result) {
    const MaxPoolBackward pass{writable_images(result), readable_images(wide),
                               readable_images<int32_t>(positions), rows.data(), columns.data()};
    parallel_for(sample_pieces(out),
                 [&](Range samples) { kernels().max_pool_backward(pass, samples); });
  });
}

void CpuBackend::avg_pool2d(Tensor& out, const Tensor& input, const PoolWindows& windows) {
  const Windows ranges(windows, input.shape(), out.shape());
  const int64_t channels = out.size(1);
  accumulate_samples(out, input, [&](float* to, const float* from) {
    ranges.for_each_pair(input.size(3), [&](int64_t pooled, int64_t pixel, float share) {
      add_scaled(to + pooled * channels, from + pixel * channels, share, channels);
    });
  });
}

void CpuBackend::avg_pool2d_backward(Tensor& out, const Tensor& grad, const PoolWindows& windows) {
  const Windows ranges(windows, out.shape(), grad.shape());
  const int64_t channels = out.size(1);
  accumulate_samples(out, grad, [&](float* to, const float* from) {
    ranges.for_each_pair(out.size(3), [&](int64_t pooled, int64_t pixel, float share) {
      add_scaled(to + pixel * channels, from + pooled * channels, share, channels);
    });
  });
}

}  // namespace lockstep::cpu
