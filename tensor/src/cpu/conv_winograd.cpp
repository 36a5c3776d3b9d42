#include <algorithm>

#include "cpu/conv.h"
#include "cpu/cpu_backend.h"
#include "cpu/images.h"
#include "cpu/parallel.h"
#include "cpu/winograd_planes.h"
#include "cpu/winograd_tiles.h"
#include "cpu/winograd_weight_grad.h"

// Winograd's convolution for 3x3 filters. The output is cut into tiles of 4x4 pixels. After a
// transform of both tiles and filters, the 144 products of a tile become 36, or 81 at stride 2.
// Each is a plane: a matrix product, [tiles, in channels] x [in channels, out channels]. Another
// transform gives the pixels.
// This file cuts the work into pieces that stay in the cache; simd/winograd.cpp transforms.
namespace lockstep::cpu {
namespace {

/// The forward pass, and with flipped filters the input's gradient.
class Convolution {
 public:
  Convolution(const WinogradForm& form, Tensor& out, const Tensor& input, Size2d padding,
              Filters filters, const float* bias)
      : form_(form),
        out_(writable_images(out)),
        input_(readable_images(input)),
        padding_{padding.height, padding.width},
        filters_(filters),
        bias_(bias),
        grid_(form, out),
        blocks_(tile_blocks()),
        panels_(filter_panels()),
        filter_panel_(
            PlaneLayout::in_strips(form.filter_points, input_.channels, panels_.piece_size)),
        input_block_(PlaneLayout::in_strips(form.points, blocks_.piece_size, input_.channels)),
        product_(PlaneLayout::in_rows(form.points, blocks_.piece_size, panels_.piece_size)),
        product_rows_(multiples_of(product_.plane.row_step, blocks_.piece_size)),
        input_rows_(multiples_of(max_lanes, blocks_.piece_size)),
        input_columns_(
            StripLayout(blocks_.piece_size, input_.channels).column_offsets(input_.channels)) {}

  /// Transforms the smaller operand once for all threads, and the larger one piece by piece just
  /// before its use. Either way gives the same bits.
  void run() const {
    if (are_filters_smaller()) {
      run_by_tile_blocks();
    } else {
      run_by_filter_panels();
    }
  }

 private:
  bool are_filters_smaller() const {
    return grid_.count() * form_.points * form_.points >
           out_.channels * form_.filter_points * form_.filter_points;
  }

  // The planes live in the last-level cache, and each product fetches the next one's operands. So
  // these sizes hardly depend on the processor.

  Pieces tile_blocks() const {
    if (!are_filters_smaller()) return even_pieces(grid_.count(), 128);
    const bool is_narrow = std::max(input_.channels, out_.channels) <= max_lanes;
    return balanced_pieces(grid_.count(), tiles_that_fit(form_, is_narrow ? 96 : 48), 2);
  }

  Pieces filter_panels() const {
    if (!are_filters_smaller()) return balanced_pieces(out_.channels, panel_width, max_lanes);
    return {out_.channels, std::min(panel_width, round_up(out_.channels, max_lanes))};
  }

  void run_by_tile_blocks() const {
    Tensor all_filters = Tensor::empty({panels_.count(), filter_panel_.floats()});
    const auto filters = [&, first = all_filters.mutable_data<float>()](int64_t panel) {
      return filter_panel_.at(first + panel * filter_panel_.floats());
    };
    const Pieces row_blocks(input_.channels, 32);
    parallel_for(panels_.count() * row_blocks.count(), [&](int64_t task) {
      const int64_t panel = task / row_blocks.count();
      const Range rows = row_blocks[task % row_blocks.count()];
      form_.filters(filters(panel).from(rows.begin, 0), filters_, rows, panels_[panel]);
    });

    ThreadScratch input_memory(input_block_.floats());
    ThreadScratch product_memory = scratch_for_products();
    parallel_for(blocks_, [&](Range tiles) {
      const TileRows rows(grid_, tiles);
      const Planes inputs = input_block_.at(input_memory.get());
      transform_input(inputs, rows, tiles);
      const Span next_input =
          grid_.rows_under(following(tiles, blocks_.whole), form_.input_step, input_);
      const Span output = grid_.rows_under(tiles, form_.output_step, out_);
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        finish(product_.at(product_memory.get()), inputs, filters(panel), rows, panels_[panel],
               {part_of(next_input, panel, panels_.count()), panel == 0 ? output : Span()});
      }
    });
  }

  void run_by_filter_panels() const {
    Tensor all_inputs = Tensor::empty({blocks_.count(), input_block_.floats()});
    const auto inputs = [&, first = all_inputs.mutable_data<float>()](int64_t block) {
      return input_block_.at(first + block * input_block_.floats());
    };
    std::vector<TileRows> rows;
    for (int64_t block = 0; block < blocks_.count(); ++block) {
      rows.emplace_back(grid_, blocks_[block]);
      parallel_for(Pieces(blocks_[block], 8),
                   [&](Range tiles) { transform_input(inputs(block), rows.back(), tiles); });
    }

    ThreadScratch filter_memory(filter_panel_.floats());
    ThreadScratch product_memory = scratch_for_products();
    parallel_for(panels_, [&](Range channels) {
      const Planes filters = filter_panel_.at(filter_memory.get());
      form_.filters(filters, filters_, {0, input_.channels}, channels);
      const Span weights = weights_of(following(channels, panels_.whole));
      for (int64_t block = 0; block < blocks_.count(); ++block) {
        finish(product_.at(product_memory.get()), inputs(block), filters, rows[block], channels,
               {part_of(weights, block, blocks_.count())});
      }
    });
  }

  /// The transform also reads the products that partial tiles leave out. These reach no pixel, but
  /// would slow it down if they happened to be subnormal.
  ThreadScratch scratch_for_products() const {
    return grid_.has_partial_tiles() ? ThreadScratch::zeroed(product_.floats())
                                     : ThreadScratch(product_.floats());
  }

  Span weights_of(Range channels) const {
    const float* first = filters_.first + channels.begin * filters_.out_step;
    if (filters_.in_step == 1) return {first, channels.size() * filters_.out_step};
    return {first + 8 * filters_.tap_step, channels.size(), 9 * input_.channels, out_.channels};
  }

  void transform_input(const Planes& planes, const TileRows& rows, Range tiles) const {
    const Pieces panels(input_.channels, panel_width);
    for (int64_t i = 0; i < panels.count(); ++i) {
      form_.input(planes.from(0, panels[i].begin), input_, padding_, rows.block(tiles, panels[i]));
    }
  }

  void finish(const Planes& product, const Planes& inputs, const Planes& filters,
              const TileRows& rows, Range channels, const std::array<Span, 2>& needed_later) const {
    const int64_t count = std::ssize(pairs_);
    for (int64_t i = 0; i < count; ++i) {
      const PlanePair now = pairs_[i];
      const PlanePair next = pairs_[std::min(i + 1, count - 1)];
      const Range needed = rows.needed_by(now.tile);
      kernels().gemm(
          {.c = {plane_of(product, now.tile).first, &product_rows_[needed.begin]},
           .a = {plane_of(inputs, now.tile).first, &input_rows_[needed.begin],
                 input_columns_.data()},
           .b = plane_of(filters, now.filter).readable(),
           .rows = needed.size(),
           .columns = channels.size(),
           .depth = input_.channels,
           .needed_soon = {part_of(needed_later[0], i, count), part_of(needed_later[1], i, count),
                           next.filter != now.filter ? span_of(filters, next.filter) : Span(),
                           span_of(inputs, next.tile)}});
    }
    form_.output(out_, product, bias_, rows.block(rows.tiles(), channels));
  }

  const WinogradForm& form_;
  Images<float> out_;
  Images<const float> input_;
  Padding padding_;
  Filters filters_;
  const float* bias_;
  TileGrid grid_;
  Pieces blocks_;
  Pieces panels_;
  PlaneLayout filter_panel_;
  PlaneLayout input_block_;
  PlaneLayout product_;
  Offsets product_rows_;
  Offsets input_rows_;
  Offsets input_columns_;
  std::vector<PlanePair> pairs_ = plane_pairs(form_);
};

const WinogradForm& form_for(const Conv2dOptions& options) {
  return options.stride == 2 ? kernels().winograd->halving : kernels().winograd->same_size;
}

class WinogradConv final : public ConvAlgorithm {
 public:
  bool suits(const Shape& weight, const Shape& output,
             const Conv2dOptions& options) const override {
    if (weight[2] != 3 || weight[3] != 3 || options.dilation != 1 || options.groups != 1)
      return false;
    // With fewer channels the transforms cost more than the products save.
    const int64_t channels = std::min(weight[0], weight[1]);
    if (options.stride == 1) {
      return channels >= 8 && options.padding.height <= 2 && options.padding.width <= 2;
    }
    const bool fills_tiles =
        4 * output[2] * output[3] >= 3 * round_up(output[2], 4) * round_up(output[3], 4);
    return options.stride == 2 && options.padding == 1 && channels >= 64 && fills_tiles;
  }

  void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
               const Conv2dOptions& options) const override {
    const int64_t channels = weight.size(1);
    const Filters filters{.first = weight.data<float>(),
                          .tap_step = channels,
                          .in_step = 1,
                          .out_step = 9 * channels};
    Convolution(form_for(options), out, input, options.padding, filters, data_or_null(bias)).run();
  }

  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    const int64_t channels = weight.size(1);
    const Filters flipped{.first = weight.data<float>() + 8 * channels,
                          .tap_step = -channels,
                          .in_step = 9 * channels,
                          .out_step = 1};
    if (options.stride == 2) {
      Convolution(kernels().winograd->doubling, out, grad, 0, flipped, nullptr).run();
    } else {
      const Size2d padding(2 - options.padding.height, 2 - options.padding.width);
      Convolution(kernels().winograd->same_size, out, grad, padding, flipped, nullptr).run();
    }
  }

  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
    winograd_weight_grad(form_for(options), out, grad, input, options.padding);
  }
};

}  // namespace

const ConvAlgorithm& winograd_conv() {
  static const WinogradConv algorithm;
  return algorithm;
}

}  // namespace lockstep::cpu
