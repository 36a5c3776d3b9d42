#pragma once

#include <vector>

#include "cpu/gemm_operands.h"

namespace lockstep::cpu {

/// A convolution's weight, or a part of it, copied into the right side of a product.
class PackedWeight {
 public:
  /// [taps, filters]
  static PackedWeight transposed(const Tensor& weight);
  /// [kernel rows x filters, taps], for some taps of each of these rows of the kernel.
  static PackedWeight by_kernel_rows(const Tensor& weight, const std::vector<int64_t>& kernel_rows,
                                     Range taps);

  const Pieces& panels() const { return panels_; }

  Strips<const float> from(int64_t row, int64_t column) const {
    return strips_.from(row, column).readable();
  }

  /// The columns that are read after panel `index`, if there are others.
  Span panel_after(int64_t index) const;

 private:
  PackedWeight(int64_t rows, int64_t columns);

  Pieces panels_;
  Tensor memory_;
  Strips<float> strips_;
};

}  // namespace lockstep::cpu
