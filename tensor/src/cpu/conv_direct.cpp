#include <algorithm>

#include "cpu/conv.h"
#include "cpu/conv_input_grad.h"
#include "cpu/conv_windows.h"
#include "cpu/cpu_backend.h"
#include "cpu/packed_weight.h"
#include "cpu/parallel.h"
#include "cpu/pointwise_weight_grad.h"

// A convolution as matrix products, with a row for each output pixel:
//
//   output [pixels, filters] = windows [pixels, taps] x weight^T
//   weight's gradient^T      = windows^T x output's gradient
//
// The matrix of windows is never written out. The product finds its elements in the input, through
// tables of offsets.
namespace lockstep::cpu {
namespace {

// These fix the order of the weight gradient's sums, so changing them changes bits.
constexpr int64_t least_pixels_per_partial_sum = 512;
constexpr int64_t wanted_weight_grad_tasks = 16;
/// The part of the weight's gradient that a task keeps in its second-level cache.
constexpr int64_t weight_grad_floats = 81920;

int64_t count_pixels(const Tensor& images) {
  return images.numel() / images.size(1);
}

/// Enough pixels to be worth reading the weight for, and more if they are small.
int64_t block_pixels(const Shape& weight) {
  return std::clamp<int64_t>(16384 / std::max(weight[0], weight[1]), 96, 768);
}

/// As many pixels of a panel as stay in the first-level cache.
int64_t weight_grad_block_pixels(int64_t filters) {
  return filters > max_lanes ? 128 : 512;
}

Span rows_of(const Tensor& images, Range pixels) {
  return {images.data<float>() + pixels.begin * images.size(1), pixels.size() * images.size(1)};
}

/// Some channels of some pixels, as the right side of a product. They are copied to `memory` unless
/// they lie close together anyway, and have other pixels behind them to serve as padding.
Strips<const float> grad_panel(Strips<float> memory, const Tensor& grad, Range pixels,
                               Range channels) {
  const Rows<const float> in_place{rows_of(grad, pixels).first + channels.begin, grad.size(1)};
  const int64_t floats_behind = (count_pixels(grad) - pixels.end) * in_place.step;
  if (in_place.step <= 2 * max_lanes && floats_behind >= max_lanes)
    return {in_place.first, in_place.step};
  kernels().pad_rows(memory, in_place, pixels.size(), channels.size());
  return memory.readable();
}

class DirectConv final : public ConvAlgorithm {
 public:
  bool suits(const Shape& /*weight*/, const Shape& /*output*/,
             const Conv2dOptions& options) const override {
    return options.groups == 1;
  }

  void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
               const Conv2dOptions& options) const override {
    const ConvWindows windows(input.shape(), weight.shape(), out.shape(), options);
    const PackedWeight packed = PackedWeight::transposed(weight);
    const int64_t filters = out.size(1);
    const Pieces& panels = packed.panels();
    const Pieces blocks = balanced_pieces(count_pixels(out), block_pixels(weight.shape()), 6);
    const Offsets out_rows = multiples_of(filters, blocks.piece_size);
    const std::vector<float> shifts = padded_bias(bias);
    const auto* pixels_in = input.data<float>();
    auto* pixels_out = out.mutable_data<float>();
    ThreadScratch scratch(windows.floats_to_copy_for(blocks.piece_size));
    parallel_for(blocks, [&](Range pixels) {
      const Range band = windows.band_of(pixels);
      const float* source = windows.read_band(scratch.get(), pixels_in, band);
      const Offsets corners = windows.corners(pixels, band);
      const Range next = following(pixels, blocks.whole);
      for (int64_t i = 0; i < panels.count(); ++i) {
        const Range columns = panels[i];
        kernels().gemm(
            {.c = {pixels_out + pixels.begin * filters + columns.begin, out_rows.data()},
             .a = {source, corners.data(), windows.taps().data()},
             .b = packed.from(0, columns.begin),
             .rows = pixels.size(),
             .columns = columns.size(),
             .depth = std::ssize(windows.taps()),
             .bias = bias.defined() ? &shifts[columns.begin] : nullptr,
             .needed_soon = {part_of(windows.source_of(pixels_in, next), i, panels.count()),
                             packed.panel_after(i),
                             part_of(rows_of(out, next), i, panels.count())}});
      }
    });
  }

  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    direct_input_grad(out, grad, weight, options);
  }

  /// A task sums a chunk of the pixels for some of the filters.
  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
    if (out.size(2) == 1 && out.size(3) == 1 && options.padding == 0) {
      return pointwise_weight_grad(out, grad, input, options.stride);
    }
    const ConvWindows windows(input.shape(), out.shape(), grad.shape(), options);
    const int64_t taps = std::ssize(windows.taps());
    const int64_t filters = grad.size(1);
    const Pieces groups(
        filters, std::max<int64_t>(weight_grad_floats / (taps * panel_width), 1) * panel_width);
    const int64_t most_pixels = weight_grad_block_pixels(filters);
    const int64_t wanted_chunks = divide_up(wanted_weight_grad_tasks, groups.count());
    const Pieces chunks(count_pixels(grad),
                        round_up(std::max(least_pixels_per_partial_sum,
                                          divide_up(count_pixels(grad), wanted_chunks)),
                                 most_pixels));
    Tensor partials = chunks.count() > 1 ? Tensor::empty({chunks.count(), out.numel()}) : out;
    auto* first_partial = partials.mutable_data<float>();

    const int64_t step = round_up(std::min(filters, panel_width), max_lanes);
    const Offsets sum_rows = multiples_of(step, taps);
    const auto* pixels_in = input.data<float>();
    ThreadScratch band_memory(windows.floats_to_copy_for(most_pixels));
    const StripLayout panel_layout(most_pixels, step);
    ThreadScratch panel_memory(panel_layout.floats);
    ThreadScratch sum_memory(taps * round_up(groups[0].size(), step));
    parallel_for(chunks.count() * groups.count(), [&](int64_t task) {
      const int64_t chunk = task / groups.count();
      const Pieces panels(groups[task % groups.count()], panel_width);
      const Pieces blocks(chunks[chunk], most_pixels);
      const auto sums_of = [&](int64_t panel) { return sum_memory.get() + panel * taps * step; };
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const Range pixels = blocks[block];
        const Range next = following(pixels, blocks.whole);
        const Range band = windows.band_of(pixels);
        const float* source = windows.read_band(band_memory.get(), pixels_in, band);
        const Offsets corners = windows.corners(pixels, band);
        for (int64_t i = 0; i < panels.count(); ++i) {
          kernels().gemm(
              {.c = {sums_of(i), sum_rows.data()},
               .a = {source, windows.taps().data(), corners.data()},
               .b = grad_panel(panel_layout.at(panel_memory.get()), grad, pixels, panels[i]),
               .rows = taps,
               .columns = panels[i].size(),
               .depth = pixels.size(),
               .accumulate = block > 0,
               .needed_soon = {part_of(windows.source_of(pixels_in, next), i, panels.count()),
                               part_of(rows_of(grad, next), i, panels.count())}});
        }
      }
      for (int64_t i = 0; i < panels.count(); ++i) {
        kernels().transpose({first_partial + chunk * out.numel() + panels[i].begin * taps, taps},
                            {sums_of(i), step}, taps, panels[i].size());
      }
    });
    if (chunks.count() > 1) sum_partials(out.mutable_data<float>(), partials);
  }
};

}  // namespace

const ConvAlgorithm& direct_conv() {
  static const DirectConv algorithm;
  return algorithm;
}

}  // namespace lockstep::cpu
