#include "cpu/packed_weight.h"

#include <algorithm>

#include "cpu/parallel.h"

namespace lockstep::cpu {

PackedWeight::PackedWeight(int64_t rows, int64_t columns) : panels_(columns, panel_width) {
  const StripLayout layout(rows, columns);
  memory_ = Tensor::empty({layout.floats});
  strips_ = layout.at(memory_.mutable_data<float>());
  // Padding that happened to be subnormal would slow the product down.
  if (columns % max_lanes != 0) {
    std::fill_n(strips_.first + layout.floats - layout.strip_step, layout.strip_step, 0.0F);
  }
}

PackedWeight PackedWeight::transposed(const Tensor& weight) {
  const int64_t taps = weight.numel() / weight.size(0);
  PackedWeight packed(taps, weight.size(0));
  const auto* first = weight.data<float>();
  parallel_for(packed.panels_, [&](Range filters) {
    kernels().transpose(packed.strips_.from(0, filters.begin), {first + filters.begin * taps, taps},
                        filters.size(), taps);
  });
  return packed;
}

PackedWeight PackedWeight::by_kernel_rows(const Tensor& weight,
                                          const std::vector<int64_t>& kernel_rows, Range taps) {
  const int64_t row_taps = weight.size(3) * weight.size(1);
  const int64_t filter_taps = weight.size(2) * row_taps;
  PackedWeight packed(std::ssize(kernel_rows) * weight.size(0), taps.size());
  const float* first = weight.data<float>() + taps.begin;
  parallel_for(Pieces(weight.size(0), elements_per_task / filter_taps), [&](Range filters) {
    for (int64_t i = 0; i < std::ssize(kernel_rows); ++i) {
      kernels().pad_rows(
          packed.strips_.from(i * weight.size(0) + filters.begin, 0),
          {first + filters.begin * filter_taps + kernel_rows[i] * row_taps, filter_taps},
          filters.size(), taps.size());
    }
  });
  return packed;
}

Span PackedWeight::panel_after(int64_t index) const {
  if (panels_.count() == 1) return {};
  const Range columns = panels_[(index + 1) % panels_.count()];
  return {strips_.at(0, columns.begin), divide_up(columns.size(), max_lanes) * strips_.strip_step};
}

}  // namespace lockstep::cpu
