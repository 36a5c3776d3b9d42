#include <algorithm>

#include "cpu/conv.h"
#include "cpu/cpu_backend.h"
#include "cpu/images.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

// Winograd's F(4x4, 3x3). The output is cut into tiles of 4x4 pixels, each of which reads 6x6.
// After a transform of both tiles and filters, the convolution is 36 separate matrix products,
// [tiles, in channels] x [in channels, out channels], and another transform gives the pixels.
// This file cuts the work into pieces that stay in the cache; simd/winograd.cpp transforms.
namespace lockstep::cpu {
namespace {

// A block's transformed operands and products about fill a second-level cache of 1 MiB.
constexpr int64_t tiles_per_block = 48;
constexpr int64_t tiles_per_grad_block = 32;
// These two fix the order of the weight gradient's sum, so changing them changes bits.
constexpr int64_t least_tiles_per_partial_sum = 128;
constexpr int64_t wanted_weight_grad_tasks = 32;

/// The size of 36 matrices in memory. The padding keeps rows and planes in different cache sets.
struct PlaneSize {
  PlaneSize(int64_t rows, int64_t columns)
      : row_step(round_up(columns, max_lanes) + (columns > panel_width ? max_lanes : 0)),
        plane_step(rows * row_step + max_lanes) {}

  int64_t floats() const { return winograd_planes * plane_step; }
  Planes at(float* memory) const { return {memory, plane_step, row_step}; }

  int64_t row_step;
  int64_t plane_step;
};

Planes from_row(Planes planes, int64_t row) {
  planes.first += row * planes.row_step;
  return planes;
}

Tiling tiling_of(const Tensor& output) {
  return {divide_up(output.size(2), 4), divide_up(output.size(3), 4)};
}

int64_t count_tiles(const Tensor& output) {
  const Tiling tiling = tiling_of(output);
  return output.size(0) * tiling.rows * tiling.columns;
}

/// Runs `product` on each of the 36 planes.
void multiply_planes(const Planes& c, const Planes& a, const Planes& b, Gemm product) {
  for (int64_t plane = 0; plane < winograd_planes; ++plane) {
    product.c = {c.first + plane * c.plane_step, c.row_step};
    product.a.first = a.first + plane * a.plane_step;
    product.b = {b.first + plane * b.plane_step, b.row_step};
    kernels().gemm(product);
  }
}

/// The forward pass, and with flipped filters the input's gradient.
class Convolution {
 public:
  Convolution(Tensor& out, const Tensor& input, Size2d padding, Filters filters, const float* bias)
      : out_(writable_images(out)),
        input_(readable_images(input)),
        padding_{padding.height, padding.width},
        filters_(filters),
        bias_(bias),
        tiling_(tiling_of(out)),
        blocks_(count_tiles(out), tiles_per_block),
        panels_(out_.channels, panel_width),
        filter_panel_(input_.channels, std::min(out_.channels, panel_width)),
        product_(tiles_per_block, panel_width) {}

  /// Transforms the smaller operand once for all threads, and the larger one piece by piece just
  /// before its use. Either way gives the same bits.
  void run() const {
    if (blocks_.whole.size() > out_.channels) {
      run_by_tile_blocks();
    } else {
      run_by_filter_panels();
    }
  }

 private:
  void run_by_tile_blocks() const {
    Tensor all_filters = Tensor::empty({panels_.count(), filter_panel_.floats()});
    auto* memory = all_filters.mutable_data<float>();
    const auto filters = [&](int64_t panel) {
      return filter_panel_.at(memory + panel * filter_panel_.floats());
    };
    const Pieces row_blocks(input_.channels, 32);
    parallel_for(panels_.count() * row_blocks.count(), [&](int64_t task) {
      const int64_t panel = task / row_blocks.count();
      const Range rows = row_blocks[task % row_blocks.count()];
      kernels().winograd_filters(from_row(filters(panel), rows.begin), filters_, rows,
                                 panels_[panel]);
    });

    const PlaneSize block(tiles_per_block, input_.channels);
    ThreadScratch scratch(product_.floats() + block.floats());
    parallel_for(blocks_, [&](Range tiles) {
      const Planes inputs = block.at(scratch.get() + product_.floats());
      transform_input(inputs, tiles);
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        finish(product_.at(scratch.get()), inputs, filters(panel), tiles, panels_[panel]);
      }
    });
  }

  void run_by_filter_panels() const {
    const PlaneSize size(blocks_.whole.size(), input_.channels);
    Tensor all_inputs = Tensor::empty({size.floats()});
    const Planes inputs = size.at(all_inputs.mutable_data<float>());
    parallel_for(Pieces(blocks_.whole, 8),
                 [&](Range tiles) { transform_input(from_row(inputs, tiles.begin), tiles); });

    ThreadScratch scratch(product_.floats() + filter_panel_.floats());
    parallel_for(panels_, [&](Range channels) {
      const Planes filters = filter_panel_.at(scratch.get() + product_.floats());
      kernels().winograd_filters(filters, filters_, {0, input_.channels}, channels);
      for (int64_t block = 0; block < blocks_.count(); ++block) {
        const Range tiles = blocks_[block];
        finish(product_.at(scratch.get()), from_row(inputs, tiles.begin), filters, tiles, channels);
      }
    });
  }

  void transform_input(const Planes& planes, Range tiles) const {
    kernels().winograd_input(planes, input_, padding_, {tiling_, tiles, {0, input_.channels}});
  }

  void finish(const Planes& product, const Planes& inputs, const Planes& filters, Range tiles,
              Range channels) const {
    multiply_planes(product, inputs, filters,
                    {.a = {nullptr, inputs.row_step},
                     .rows = tiles.size(),
                     .columns = channels.size(),
                     .depth = input_.channels});
    kernels().winograd_output(out_, product, bias_, {tiling_, tiles, channels});
  }

  Images<float> out_;
  Images<const float> input_;
  Padding padding_;
  Filters filters_;
  const float* bias_;
  Tiling tiling_;
  Pieces blocks_;
  Pieces panels_;
  PlaneSize filter_panel_;
  PlaneSize product_;
};

class WinogradConv final : public ConvAlgorithm {
 public:
  bool suits(const Shape& weight, const Conv2dOptions& options) const override {
    const bool is_plain_3x3 = weight[2] == 3 && weight[3] == 3 && options.stride == 1 &&
                              options.dilation == 1 && options.groups == 1;
    // With fewer channels the transforms cost more than the products save.
    return is_plain_3x3 && options.padding.height <= 2 && options.padding.width <= 2 &&
           std::min(weight[0], weight[1]) >= 8;
  }

  void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
               const Conv2dOptions& options) const override {
    const int64_t channels = weight.size(1);
    const Filters filters{.first = weight.data<float>(),
                          .tap_step = channels,
                          .in_step = 1,
                          .out_step = 9 * channels};
    Convolution(out, input, options.padding, filters, data_or_null(bias)).run();
  }

  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    const int64_t channels = weight.size(1);
    const Filters flipped{.first = weight.data<float>() + 8 * channels,
                          .tap_step = -channels,
                          .in_step = 9 * channels,
                          .out_step = 1};
    const Size2d padding(2 - options.padding.height, 2 - options.padding.width);
    Convolution(out, grad, padding, flipped, nullptr).run();
  }

  /// A task sums a chunk of the tiles for 64 x 64 pairs of channels. It transforms its own slices
  /// of both operands, which repeats a little work but keeps everything in its core's cache.
  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
    const Pieces out_panels(grad.size(1), panel_width);
    const Pieces in_panels(input.size(1), panel_width);
    const int64_t pairs = out_panels.count() * in_panels.count();
    const int64_t tile_count = count_tiles(grad);
    const Pieces chunks(
        tile_count, std::max(least_tiles_per_partial_sum,
                             divide_up(tile_count, divide_up(wanted_weight_grad_tasks, pairs))));
    Tensor partials = chunks.count() > 1 ? Tensor::empty({chunks.count(), out.numel()}) : out;
    auto* first_partial = partials.mutable_data<float>();

    const Tiling tiling = tiling_of(grad);
    const Padding padding{options.padding.height, options.padding.width};
    const PlaneSize sum_size(panel_width, panel_width);
    const PlaneSize block_size(tiles_per_grad_block, panel_width);
    ThreadScratch scratch(sum_size.floats() + 2 * block_size.floats());
    parallel_for(chunks.count() * pairs, [&](int64_t task) {
      const Range out_channels = out_panels[task % pairs / in_panels.count()];
      const Range in_channels = in_panels[task % in_panels.count()];
      const Planes sums = sum_size.at(scratch.get());
      const Planes grads = block_size.at(sums.first + sum_size.floats());
      const Planes inputs = block_size.at(grads.first + block_size.floats());
      const Pieces blocks(chunks[task / pairs], tiles_per_grad_block);
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const Range tiles = blocks[block];
        kernels().winograd_output_grad(grads, readable_images(grad), {tiling, tiles, out_channels});
        kernels().winograd_input(inputs, readable_images(input), padding,
                                 {tiling, tiles, in_channels});
        multiply_planes(sums, grads, inputs,
                        {.a = {nullptr, 1},
                         .a_depth_step = grads.row_step,
                         .rows = out_channels.size(),
                         .columns = in_channels.size(),
                         .depth = tiles.size(),
                         .accumulate = block > 0});
      }
      kernels().winograd_filter_grads(
          {first_partial + task / pairs * out.numel(), 3, 3, input.size(1)}, sums, out_channels,
          in_channels);
    });
    if (chunks.count() > 1) sum_partials(out.mutable_data<float>(), partials);
  }
};

}  // namespace

const ConvAlgorithm& winograd_conv() {
  static const WinogradConv algorithm;
  return algorithm;
}

}  // namespace lockstep::cpu
