#include "cpu/packed_weight.h"

#include <algorithm>

#include "cpu/parallel.h"

namespace lockstep::cpu {

FilterPanels::FilterPanels(const Tensor& weight)
    : taps_(weight.numel() / weight.size(0)),
      filters_(weight.size(0), panel_width),
      memory_(Tensor::empty({round_up(weight.size(0), max_lanes), taps_})) {
  auto* first = memory_.mutable_data<float>();
  parallel_for(filters_, [&](Range some) {
    const Rows<float> panel{first + some.begin * taps_, round_up(some.size(), max_lanes)};
    if (some.size() < panel.step) std::fill_n(panel.first, taps_ * panel.step, 0.0F);
    kernels().transpose(panel, {weight.data<float>() + some.begin * taps_, taps_}, some.size(),
                        taps_);
  });
}

Rows<const float> FilterPanels::operator[](int64_t panel) const {
  const Range some = filters_[panel];
  return {memory_.data<float>() + some.begin * taps_, round_up(some.size(), max_lanes)};
}

RunPanels::RunPanels(const Tensor& weight, const ConvWindows& windows) : runs_(windows.runs()) {
  int64_t step = 0;
  for (const auto& [taps, offset] : runs_) step = std::max(step, round_up(taps.size(), max_lanes));
  const int64_t filters = weight.size(0);
  memory_ = Tensor::empty({count(), filters, step});
  auto* first = memory_.mutable_data<float>();
  parallel_for(Pieces(count(), elements_per_task / (filters * step)), [&](Range panels) {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Range taps = runs_[panel].taps;
      kernels().pad_rows({first + panel * filters * step, step},
                         {weight.data<float>() + taps.begin, std::ssize(windows.taps())}, filters,
                         taps.size());
    }
  });
}

Rows<const float> RunPanels::operator[](int64_t panel) const {
  return {memory_.data<float>() + panel * memory_.strides()[0], memory_.size(2)};
}

}  // namespace lockstep::cpu
