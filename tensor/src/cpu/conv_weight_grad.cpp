#include "cpu/conv_weight_grad.h"

#include <algorithm>

#include "cpu/conv_windows.h"
#include "cpu/images.h"
#include "cpu/parallel.h"

// weight's gradient [filters, taps] = output's gradient^T [filters, pixels] x windows [pixels,
// taps]
//
// A task sums a chunk of the pixels for a group of the filters, a block at a time. Behind
// max-pooling most of the output's gradient is zero, and a sparse product leaves those terms out.
namespace lockstep::cpu {
namespace {

// These fix the order of the sums, so changing them changes bits.
constexpr int64_t least_chunk_pixels = 512;
constexpr int64_t wanted_tasks = 16;
/// The part of the gradient that a task keeps in its second-level cache.
constexpr int64_t floats_per_group = 81920;

/// As many pixels of a panel as stay in the first-level cache.
int64_t pixels_in_cache(int64_t filters) {
  return filters > max_lanes ? 128 : 512;
}

class DirectWeightGrad {
 public:
  DirectWeightGrad(const Shape& weight, const Tensor& grad, const Tensor& input,
                   const Conv2dOptions& options)
      : windows_(input.shape(), weight, grad.shape(), options),
        grad_(readable_images(grad)),
        input_(input.data<float>()),
        input_floats_(input.numel()),
        taps_(std::ssize(windows_.taps())),
        groups_(grad_.channels,
                std::max<int64_t>(floats_per_group / (taps_ * panel_width), 1) * panel_width),
        block_pixels_(pixels_in_cache(grad_.channels)),
        chunks_(chunks_of(pixel_count(grad))) {}

  void compute(Tensor& out) const {
    const PartialSums partials(out, chunks_.count());
    if (is_sparse()) {
      sum_sparse(partials);
    } else {
      sum_dense(partials);
    }
    partials.add_up();
  }

 private:
  Pieces chunks_of(int64_t pixels) const {
    const int64_t even_share = divide_up(pixels, divide_up(wanted_tasks, groups_.count()));
    return {pixels, round_up(std::max(least_chunk_pixels, even_share), block_pixels_)};
  }

  /// Whether the sparse product would be faster, judging by pixels from all over the batch. Every
  /// processor must choose alike, as a term that is left out turns no infinite input into NaN.
  bool is_sparse() const {
    constexpr int64_t probes = 128;
    constexpr int64_t prime_step = 2'654'435'761;
    int64_t nonzeros = 0;
    for (int64_t i = 0; i < probes; ++i) {
      const float* pixel = grad_.first + i * prime_step % chunks_.whole.size() * grad_.channels;
      nonzeros += grad_.channels - std::count(pixel, pixel + grad_.channels, 0.0F);
    }
    // In multiply-adds of eight floats. A sparse one costs two, for its load, and listing a term
    // costs eight. Wide windows miss the cache too, so at most a third may be nonzero.
    const int64_t pixel_cost = taps_ * divide_up(grad_.channels, 8);
    const int64_t term_cost = 2 * (taps_ / windows_.run()) * divide_up(windows_.run(), 8) + 8;
    return nonzeros <= std::min(probes * pixel_cost / term_cost, probes * grad_.channels / 3);
  }

  template <typename Task>
  void for_each_task(const PartialSums& partials, const Task& task) const {
    parallel_for(chunks_.count() * groups_.count(), [&](int64_t index) {
      const int64_t chunk = index / groups_.count();
      task(partials[chunk], Pieces(chunks_[chunk], block_pixels_),
           groups_[index % groups_.count()]);
    });
  }

  /// The sums are transposed, so that the filters fill the vectors.
  void sum_dense(const PartialSums& partials) const {
    const int64_t step = round_up(std::min(grad_.channels, panel_width), max_lanes);
    const Offsets sum_rows = multiples_of(step, taps_);
    const StripLayout panel_layout(block_pixels_, step);
    ThreadScratch band_memory(windows_.floats_in_band_of(block_pixels_));
    ThreadScratch panel_memory(panel_layout.floats);
    ThreadScratch sum_memory(taps_ * round_up(groups_[0].size(), step));
    for_each_task(partials, [&](float* partial, const Pieces& blocks, Range filters) {
      const Pieces panels(filters, panel_width);
      const auto sums_of = [&](int64_t panel) { return sum_memory.get() + panel * taps_ * step; };
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const Range pixels = blocks[block];
        const Range next = following(pixels, blocks.whole);
        const Range band = windows_.band_of(pixels);
        const float* source = windows_.read_band(band_memory.get(), input_, band);
        const Offsets corners = windows_.corners(pixels, band);
        for (int64_t i = 0; i < panels.count(); ++i) {
          kernels().gemm(
              {.c = {sums_of(i), sum_rows.data()},
               .a = {source, windows_.taps().data(), corners.data()},
               .b = grad_panel(panel_layout.at(panel_memory.get()), pixels, panels[i]),
               .rows = taps_,
               .columns = panels[i].size(),
               .depth = pixels.size(),
               .accumulate = block > 0,
               .needed_soon = {
                   part_of(windows_.source_of(input_, next), i, panels.count()),
                   part_of(span_of(grad_, next, {0, grad_.channels}), i, panels.count())}});
        }
      }
      for (int64_t i = 0; i < panels.count(); ++i) {
        kernels().transpose({partial + panels[i].begin * taps_, taps_}, {sums_of(i), step}, taps_,
                            panels[i].size());
      }
    });
  }

  /// Some channels of some pixels, as the right side of a product. They are copied to `memory`
  /// unless they lie close together anyway, and have other pixels behind them to serve as padding.
  Strips<const float> grad_panel(Strips<float> memory, Range pixels, Range channels) const {
    const Rows<const float> in_place{span_of(grad_, pixels, channels).first, grad_.channels};
    const int64_t floats_behind = (chunks_.whole.end - pixels.end) * in_place.step;
    if (in_place.step <= 2 * max_lanes && floats_behind >= max_lanes)
      return {in_place.first, in_place.step};
    kernels().pad_rows(memory, in_place, pixels.size(), channels.size());
    return memory.readable();
  }

  /// Here the taps fill the vectors.
  void sum_sparse(const PartialSums& partials) const {
    const int64_t run = windows_.run();
    const int64_t runs = taps_ / run;
    const int64_t run_step = round_up(run, max_lanes);
    // The product reads past each window, where stray subnormal numbers would slow it down.
    ThreadScratch band_memory =
        ThreadScratch::zeroed(windows_.floats_in_band_of(block_pixels_) + max_lanes);
    ThreadScratch sum_memory(groups_[0].size() * runs * run_step);
    for_each_task(partials, [&](float* partial, const Pieces& blocks, Range filters) {
      float* const sums = sum_memory.get();
      std::fill_n(sums, filters.size() * runs * run_step, 0.0F);
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const Range band = windows_.band_of(blocks[block]);
        const float* source = read_band_with_room(band_memory.get(), band);
        const Pieces pieces = even_pieces(blocks[block], terms_per_partial_sum);
        for (int64_t piece = 0; piece < pieces.count(); ++piece) {
          const Range pixels = pieces[piece];
          const Offsets corners = windows_.corners(pixels, band);
          kernels().sparse_product({.c = {sums, runs * run_step},
                                    .a = {span_of(grad_, pixels, filters).first, grad_.channels},
                                    .b = {source, corners.data(), windows_.taps().data()},
                                    .rows = filters.size(),
                                    .runs = runs,
                                    .run_floats = run,
                                    .depth = pixels.size()});
        }
      }
      for (int64_t i = 0; i < filters.size() * runs; ++i) {
        std::copy_n(sums + i * run_step, run, partial + filters.begin * taps_ + i * run);
      }
    });
  }

  /// A vector can be read past its end, because the input's last rows are copied.
  const float* read_band_with_room(float* memory, Range band) const {
    if (windows_.floats_in({0, band.end}) + max_lanes <= input_floats_) {
      return windows_.read_band(memory, input_, band);
    }
    windows_.copy_band(memory, input_, band);
    return memory;
  }

  ConvWindows windows_;
  Images<const float> grad_;
  const float* input_;
  int64_t input_floats_;
  int64_t taps_;
  Pieces groups_;  ///< Of filters.
  int64_t block_pixels_;
  Pieces chunks_;  ///< Of pixels.
};

}  // namespace

void direct_weight_grad(Tensor& out, const Tensor& grad, const Tensor& input,
                        const Conv2dOptions& options) {
  DirectWeightGrad(out.shape(), grad, input, options).compute(out);
}

}  // namespace lockstep::cpu
