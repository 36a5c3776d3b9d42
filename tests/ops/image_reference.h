#pragma once

#include "ops/reference.h"

/// References for N,C,H,W images. Their gradients are written out, since central differences
/// would take too long at the sizes that reach every kernel.
namespace reference {

/// How a window moves along one axis.
struct Axis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  int64_t span() const { return dilation * (kernel - 1) + 1; }
  int64_t output_size(int64_t input) const { return (input + 2 * padding - span()) / stride + 1; }
  /// May lie in the padding.
  int64_t source(int64_t output, int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }
};

struct Window {
  Axis rows{};
  Axis columns{};

  Sizes output_sizes(const Sizes& input, int64_t channels) const {
    return {input[0], channels, rows.output_size(input[2]), columns.output_size(input[3])};
  }
};

/// Takes input, weight and optionally bias. The weight's sizes give the number of groups.
Outcome conv2d(const Arrays& inputs, const Window& window, const Array& upstream);

/// The same, with the weight's first two sizes swapped. The result has the sizes of `upstream`.
Outcome conv_transpose2d(const Arrays& inputs, const Window& window, const Array& upstream);
/// The result has the sizes of `upstream`.
Outcome upsample_nearest(const Array& input, const Array& upstream);

/// The first of equal values wins.
Outcome max_pool2d(const Array& input, const Window& window, const Array& upstream);
Outcome avg_pool2d(const Array& input, const Window& window, const Array& upstream);
/// The result has the sizes of `upstream`.
Outcome adaptive_avg_pool2d(const Array& input, const Array& upstream);

struct Moments {
  Array mean{};
  Array variance{};  ///< Biased.
};

Moments channel_moments(const Array& input);

struct Normalisation {
  const Moments* fixed = nullptr;  ///< The batch's own moments when null.
  double epsilon = 1e-5;
  bool relu = false;
};

/// Takes input, weight, bias and optionally a residual.
Outcome batch_norm(const Arrays& inputs, const Normalisation& how, const Array& upstream);

}  // namespace reference
