#include <algorithm>

#include "cpu/conv.h"
#include "cpu/conv_input_grad.h"
#include "cpu/conv_weight_grad.h"
#include "cpu/conv_windows.h"
#include "cpu/cpu_backend.h"
#include "cpu/images.h"
#include "cpu/packed_weight.h"
#include "cpu/parallel.h"
#include "cpu/pointwise_weight_grad.h"

// A convolution as a matrix product, with a row for each output pixel:
//
//   output [pixels, filters] = windows [pixels, taps] x weight^T
//
// The matrix of windows is never written out. The product finds its elements in the input, through
// tables of offsets.
namespace lockstep::cpu {
namespace {

/// Enough pixels to be worth reading the weight for, and more if they are small.
int64_t block_pixels(const Shape& weight) {
  return std::clamp<int64_t>(16384 / std::max(weight[0], weight[1]), 96, 768);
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
    const Pieces blocks = balanced_pieces(pixel_count(out), block_pixels(weight.shape()), 6);
    const Offsets out_rows = multiples_of(filters, blocks.piece_size);
    const std::vector<float> shifts = padded_bias(bias);
    const auto* pixels_in = input.data<float>();
    auto* pixels_out = out.mutable_data<float>();
    const Images<const float> written = readable_images(out);
    ThreadScratch scratch(windows.floats_in_band_of(blocks.piece_size));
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
                             part_of(span_of(written, next, {0, filters}), i, panels.count())}});
      }
    });
  }

  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    direct_input_grad(out, grad, weight, options);
  }

  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
    if (out.size(2) == 1 && out.size(3) == 1 && options.padding == 0) {
      pointwise_weight_grad(out, grad, input, options.stride);
    } else {
      direct_weight_grad(out, grad, input, options);
    }
  }
};

}  // namespace

const ConvAlgorithm& direct_conv() {
  static const DirectConv algorithm;
  return algorithm;
}

}  // namespace lockstep::cpu
