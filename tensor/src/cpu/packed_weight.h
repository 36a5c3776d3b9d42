#pragma once

#include <vector>

#include "cpu/conv_windows.h"

/// A convolution's weight, [filters, taps], cut into panels for the right side of a product.
namespace lockstep::cpu {

/// Transposed: a panel has all taps of some filters.
class FilterPanels {
 public:
  explicit FilterPanels(const Tensor& weight);

  int64_t count() const { return filters_.count(); }
  Range filters(int64_t panel) const { return filters_[panel]; }
  Rows<const float> operator[](int64_t panel) const;

 private:
  int64_t taps_;
  Pieces filters_;
  Tensor memory_;
};

/// A panel has one run of taps of all filters.
class RunPanels {
 public:
  RunPanels(const Tensor& weight, const ConvWindows& windows);

  int64_t count() const { return std::ssize(runs_); }
  const ConvWindows::Run& run(int64_t panel) const { return runs_[panel]; }
  Rows<const float> operator[](int64_t panel) const;

 private:
  std::vector<ConvWindows::Run> runs_;
  Tensor memory_;  ///< [runs, filters, the longest run, padded]
};

}  // namespace lockstep::cpu
