#include <algorithm>

#include "cpu/conv.h"
#include "cpu/cpu_backend.h"
#include "cpu/packed_weight.h"
#include "cpu/parallel.h"

// A convolution as matrix products, with a row for each output pixel:
//
//   output [pixels, filters] = windows [pixels, taps] x weight^T
//   windows' gradient        = output's gradient x weight
//   weight's gradient^T      = windows^T x output's gradient
//
// The matrix of windows is never written out. The product finds its elements in the input, through
// tables of offsets.
namespace lockstep::cpu {
namespace {

// These fix the order of the gradients' sums, so changing them changes bits.
constexpr int64_t least_block_pixels = 96;
constexpr int64_t most_block_pixels = 768;
constexpr int64_t block_floats = 16384;
constexpr int64_t least_pixels_per_partial_sum = 512;
constexpr int64_t wanted_weight_grad_tasks = 16;
/// The part of the weight's gradient that a task keeps in its second-level cache.
constexpr int64_t weight_grad_floats = 81920;

int64_t count_pixels(const Tensor& images) {
  return images.numel() / images.size(1);
}

/// Enough pixels to be worth reading the weight for, and more if they are small.
int64_t block_pixels(const Shape& weight) {
  const int64_t floats = std::max(weight[0], weight[1]);
  return std::clamp(block_floats / floats / least_block_pixels * least_block_pixels,
                    least_block_pixels, most_block_pixels);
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
Rows<const float> grad_panel(Rows<float> memory, const Tensor& grad, Range pixels, Range channels) {
  const Rows<const float> in_place{rows_of(grad, pixels).first + channels.begin, grad.size(1)};
  const int64_t floats_behind = (count_pixels(grad) - pixels.end) * in_place.step;
  if (in_place.step <= panel_width && floats_behind >= max_lanes) return in_place;
  kernels().pad_rows(memory, in_place, pixels.size(), channels.size());
  return {memory.first, memory.step};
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
    const FilterPanels panels(weight);
    const int64_t filters = out.size(1);
    const Pieces blocks(count_pixels(out), block_pixels(weight.shape()));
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
        const Range columns = panels.filters(i);
        kernels().gemm(
            {.c = {pixels_out + pixels.begin * filters + columns.begin, out_rows.data()},
             .a = {source, corners.data(), windows.taps().data()},
             .b = panels[i],
             .rows = pixels.size(),
             .columns = columns.size(),
             .depth = std::ssize(windows.taps()),
             .bias = bias.defined() ? &shifts[columns.begin] : nullptr,
             .needed_soon = {part_of(windows.source_of(pixels_in, next), i, panels.count()),
                             part_of(rows_of(out, next), i, panels.count())}});
      }
    });
  }

  /// Windows overlap, so a task takes whole samples and adds each window's gradient in its place.
  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    const ConvWindows windows(out.shape(), weight.shape(), grad.shape(), options);
    const RunPanels panels(weight, windows);
    const int64_t filters = grad.size(1);
    const int64_t sample_pixels = grad.size(2) * grad.size(3);
    const int64_t most_pixels = block_pixels(weight.shape());
    const Pieces tasks(grad.size(0), divide_up(least_block_pixels, sample_pixels));
    const Offsets grad_rows = multiples_of(filters, most_pixels);
    const Offsets grad_columns = multiples_of(1, filters);
    auto* pixels_out = out.mutable_data<float>();
    ThreadScratch scratch(
        windows.has_border() ? windows.floats_in(windows.band_of_samples(tasks[0])) : 0);
    parallel_for(tasks, [&](Range samples) {
      const Range band = windows.band_of_samples(samples);
      float* target =
          windows.has_border() ? scratch.get() : pixels_out + windows.floats_in({0, band.begin});
      if (!windows.are_pixels()) std::fill_n(target, windows.floats_in(band), 0.0F);
      const Range all{samples.begin * sample_pixels, samples.end * sample_pixels};
      const Pieces blocks(all, even_pieces(all.size(), most_pixels).piece_size);
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const Range pixels = blocks[block];
        const Range next = following(pixels, {0, count_pixels(grad)});
        const Span written = windows.source_of(pixels_out, windows.has_border() ? pixels : next);
        const Offsets corners = windows.corners(pixels, band);
        for (int64_t i = 0; i < panels.count(); ++i) {
          kernels().gemm({.c = {target + panels.run(i).offset, corners.data()},
                          .a = {rows_of(grad, pixels).first, grad_rows.data(), grad_columns.data()},
                          .b = panels[i],
                          .rows = pixels.size(),
                          .columns = panels.run(i).taps.size(),
                          .depth = filters,
                          .accumulate = !windows.are_pixels(),
                          .needed_soon = {part_of(rows_of(grad, next), i, panels.count()),
                                          part_of(written, i, panels.count())}});
        }
      }
      if (windows.has_border()) windows.write_band(pixels_out, target, band);
    });
  }

  /// A task sums a chunk of the pixels for some of the filters.
  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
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
    ThreadScratch panel_memory(most_pixels * step);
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
               .b = grad_panel({panel_memory.get(), step}, grad, pixels, panels[i]),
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
