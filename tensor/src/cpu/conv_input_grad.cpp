#include "cpu/conv_input_grad.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/conv_windows.h"
#include "cpu/packed_weight.h"
#include "cpu/parallel.h"

// A row of the input gets its gradient from the rows of the kernel that reach it:
//
//   one window's part of the row = output's gradient [pixels, kernel rows x filters] x weight
//
// Neighbouring windows overlap, so they are added in several passes, each of which takes windows
// that lie apart. An element's sum has the passes in order, and the kernel's rows and the filters
// within each.
namespace lockstep::cpu {
namespace {

constexpr int64_t windows_per_block = 96;

/// The windows of one pass, in the rows of the input that the same rows of the kernel reach.
struct WindowGroup {
  Range kernel_rows;  ///< As positions in InputGrad::kernel_rows_.
  Offsets targets{};  ///< Of each window in a band, sample by sample.
  Offsets sources{};  ///< Of each window in the output's gradient, for the kernel's top row.
};

/// Extends one sample's offsets to those of the next ones, until there are `count`.
void repeat(Offsets& offsets, int64_t count, int64_t sample_step) {
  const int64_t per_sample = std::ssize(offsets);
  offsets.resize(count);
  for (int64_t i = per_sample; i < count; ++i) offsets[i] = offsets[i - per_sample] + sample_step;
}

class InputGrad {
 public:
  InputGrad(const Shape& input, const Tensor& grad, const Tensor& weight,
            const Conv2dOptions& options)
      : options_(options),
        input_(input),
        grad_(grad),
        kernel_(weight.size(2), weight.size(3)),
        windows_(input, weight.shape(), grad.shape(), options),
        passes_(divide_up((kernel_.width - 1) * options.dilation.width + 1, options.stride.width)),
        tasks_(balanced_pieces(input[0], samples_per_task(), 1)),
        kernel_rows_(sorted_kernel_rows()) {
    for (int64_t tap = 0; tap < kernel_.width * input[1]; tap += windows_.run()) {
      runs_.push_back(
          PackedWeight::by_kernel_rows(weight, kernel_rows_, {tap, tap + windows_.run()}));
    }
    for (const int64_t y : kernel_rows_) {
      const int64_t rows_up = y * options.dilation.height / options.stride.height;
      for (int64_t filter = 0; filter < grad.size(1); ++filter) {
        terms_.push_back(filter - rows_up * grad.size(3) * grad.size(1));
      }
    }
    group_windows();
  }

  void compute(float* out) const {
    ThreadScratch scratch(
        windows_.has_border() ? windows_.floats_in(windows_.band_of_samples(tasks_[0])) : 0);
    parallel_for(tasks_, [&](Range samples) {
      const Range band = windows_.band_of_samples(samples);
      float* target =
          windows_.has_border() ? scratch.get() : out + windows_.floats_in({0, band.begin});
      if (!windows_.are_pixels()) std::fill_n(target, windows_.floats_in(band), 0.0F);
      for (const WindowGroup& group : groups_) add_group(target, group, samples);
      if (windows_.has_border()) windows_.write_band(out, target, band);
    });
  }

 private:
  /// Enough that a product has many rows, even where it takes one pass over one row of the input.
  int64_t samples_per_task() const {
    const int64_t windows = kernel_.height == 1 ? grad_.size(2) * grad_.size(3) : grad_.size(3);
    return divide_up(kernel_ == 1 ? 2 * windows_per_block : 24 * passes_, windows);
  }

  /// So that those which reach the same row of the input are neighbours.
  std::vector<int64_t> sorted_kernel_rows() const {
    std::vector<int64_t> rows(kernel_.height);
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::sort(rows, {}, [&](int64_t y) {
      return std::pair(y * options_.dilation.height % options_.stride.height, y);
    });
    return rows;
  }

  /// `row` counts from the top of the border.
  Range kernel_rows_that_reach(int64_t row) const {
    const auto reaches = [&](int64_t y) {
      const int64_t top = row - y * options_.dilation.height;
      return top >= 0 && top % options_.stride.height == 0 &&
             top / options_.stride.height < grad_.size(2);
    };
    const int64_t first = std::ranges::find_if(kernel_rows_, reaches) - kernel_rows_.begin();
    return {first, first + std::ranges::count_if(kernel_rows_, reaches)};
  }

  void group_windows() {
    std::map<std::pair<int64_t, int64_t>, std::vector<int64_t>> rows_by_reach;
    for (int64_t y = 0; y < input_[2]; ++y) {
      const Range reach = kernel_rows_that_reach(options_.padding.height + y);
      if (reach.size() > 0)
        rows_by_reach[{reach.begin, reach.end}].push_back(options_.padding.height + y);
    }
    for (const auto& [reach, rows] : rows_by_reach) {
      for (int64_t pass = 0; pass < std::min(passes_, grad_.size(3)); ++pass) {
        WindowGroup& group = groups_.emplace_back(WindowGroup{{reach.first, reach.second}});
        const int64_t count =
            tasks_.piece_size * std::ssize(rows) * divide_up(grad_.size(3) - pass, passes_);
        group.targets.reserve(count);
        group.sources.reserve(count);
        for (const int64_t row : rows) add_windows(group, row, pass);
        repeat(group.targets, count, windows_.floats_in(windows_.band_of_samples({0, 1})));
        repeat(group.sources, count, grad_.numel() / grad_.size(0));
      }
    }
  }

  /// Those of the first sample.
  void add_windows(WindowGroup& group, int64_t row, int64_t pass) const {
    const int64_t width = grad_.size(3);
    const int64_t filters = grad_.size(1);
    const int64_t target = windows_.floats_in({0, row});
    const int64_t source = row / options_.stride.height * width;
    for (int64_t x = pass; x < width; x += passes_) {
      group.targets.push_back(target + x * options_.stride.width * input_[1]);
      group.sources.push_back((source + x) * filters);
    }
  }

  void add_group(float* band, const WindowGroup& group, Range samples) const {
    const int64_t filters = grad_.size(1);
    const int64_t first_term = group.kernel_rows.begin * filters;
    const float* grad = grad_.data<float>() + samples.begin * grad_.numel() / grad_.size(0);
    const int64_t windows = std::ssize(group.targets) / tasks_.piece_size * samples.size();
    const Pieces blocks(windows, round_up(even_pieces(windows, windows_per_block).piece_size, 6));
    for (int64_t block = 0; block < blocks.count(); ++block) {
      const Range some = blocks[block];
      // With one pass, the next block's windows come next in memory too.
      const int64_t ahead = passes_ == 1 ? some.size() : 0;
      const int64_t step = options_.stride.width * input_[1];
      const Span next_grad{grad + group.sources[some.end - 1] + filters, ahead * filters};
      const Span next_out{band + group.targets[some.end - 1] + step,
                          windows_.are_pixels() ? ahead * step : 0};
      for (int64_t run = 0; run < std::ssize(runs_); ++run) {
        const Pieces& panels = runs_[run].panels();
        for (int64_t i = 0; i < panels.count(); ++i) {
          kernels().gemm(
              {.c = {band + run * options_.dilation.width * input_[1] + panels[i].begin,
                     &group.targets[some.begin]},
               .a = {grad, &group.sources[some.begin], &terms_[first_term]},
               .b = runs_[run].from(first_term, panels[i].begin),
               .rows = some.size(),
               .columns = panels[i].size(),
               .depth = group.kernel_rows.size() * filters,
               .accumulate = passes_ > 1,
               .needed_soon = {part_of(next_grad, i, panels.count()), runs_[run].panel_after(i),
                               part_of(next_out, i, panels.count())}});
        }
      }
    }
  }

  Conv2dOptions options_;
  Shape input_;
  const Tensor& grad_;
  Size2d kernel_;
  ConvWindows windows_;
  int64_t passes_;
  Pieces tasks_;  ///< Of samples.
  std::vector<int64_t> kernel_rows_;
  std::vector<PackedWeight> runs_;
  Offsets terms_;  ///< From a source: each filter of each of `kernel_rows_`.
  std::vector<WindowGroup> groups_;
};

}  // namespace

void direct_input_grad(Tensor& out, const Tensor& grad, const Tensor& weight,
                       const Conv2dOptions& options) {
  InputGrad(out.shape(), grad, weight, options).compute(out.mutable_data<float>());
}

}  // namespace lockstep::cpu
