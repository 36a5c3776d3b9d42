#include "cpu/winograd_weight_grad.h"

#include <algorithm>

#include "lockstep/tensor/cpu.h"

#include "cpu/images.h"
#include "cpu/parallel.h"
#include "cpu/winograd_planes.h"
#include "cpu/winograd_tiles.h"

// For each plane, the gradient is [out channels, tiles] x [tiles, in channels]. The tiles are
// transformed a block at a time, and a product works on a pair of panels: 64 x 64 channels.
namespace lockstep::cpu {
namespace {

// All of these fix the order of the sums, so changing them changes bits.
constexpr int64_t least_tiles_per_chunk = 128;
constexpr int64_t most_chunks = 16;
constexpr int64_t most_chunked_panel_pairs = 2;
constexpr int64_t tiles_per_chunked_block = 64;
constexpr int64_t tiles_per_shared_block = 128;

class WeightGrad {
 public:
  WeightGrad(const WinogradForm& form, const Tensor& grad, const Tensor& input, Size2d padding)
      : form_(form),
        grad_(readable_images(grad)),
        input_(readable_images(input)),
        padding_{padding.height, padding.width},
        grid_(form, grad),
        out_panels_(grad_.channels, panel_width),
        in_panels_(input_.channels, panel_width),
        panel_pairs_(out_panels_.count() * in_panels_.count()),
        block_tiles_(
            std::min(grid_.count(), tiles_that_fit(form, is_chunked() ? tiles_per_chunked_block
                                                                      : tiles_per_shared_block))) {}

  void compute(Tensor& out) const {
    if (is_chunked()) {
      compute_by_chunks_of_tiles(out);
    } else if (out_panels_.count() % threads() == 0) {
      compute_by_output_panels(out.mutable_data<float>());
    } else {
      compute_by_pairs_of_panels(out.mutable_data<float>());
    }
  }

 private:
  bool is_chunked() const { return panel_pairs_ <= most_chunked_panel_pairs; }

  /// With few channels, a task sums a chunk of the tiles for all of them.
  void compute_by_chunks_of_tiles(Tensor& out) const {
    const Pieces chunks(grid_.count(),
                        std::max(least_tiles_per_chunk, divide_up(grid_.count(), most_chunks)));
    const PartialSums partials(out, chunks.count());
    ThreadScratch block_memory(block_floats());
    ThreadScratch sum_memory(panel_pairs_ * sums_.floats());
    parallel_for(chunks.count(), [&](int64_t chunk) {
      const Pieces blocks = even_pieces(chunks[chunk], block_tiles_);
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const TileRows rows(grid_, blocks[block]);
        transform(block_memory.get(), rows, rows.tiles());
        for (int64_t pair = 0; pair < panel_pairs_; ++pair) {
          const Planes sums = sums_.at(sum_memory.get() + pair * sums_.floats());
          multiply(sums, operands_in(block_memory.get(), pair), pair, rows, block > 0);
          if (block + 1 == blocks.count()) finish(partials[chunk], sums, pair, false);
        }
      }
    });
    partials.add_up();
  }

  /// With many channels, the threads share each block of tiles.
  void compute_by_pairs_of_panels(float* out) const {
    const Pieces blocks = even_pieces(grid_.count(), block_tiles_);
    Tensor transformed = Tensor::empty({block_floats()});
    auto* memory = transformed.mutable_data<float>();
    ThreadScratch sum_memory(sums_.floats());
    for (int64_t block = 0; block < blocks.count(); ++block) {
      const TileRows rows(grid_, blocks[block]);
      parallel_for(Pieces(rows.tiles(), 16), [&](Range tiles) { transform(memory, rows, tiles); });
      parallel_for(panel_pairs_, [&](int64_t pair) {
        const Planes sums = sums_.at(sum_memory.get());
        multiply(sums, operands_in(memory, pair), pair, rows, false);
        finish(out, sums, pair, block > 0);
      });
    }
  }

  /// The same bits from less memory: the threads share only a block's inputs. A task transforms
  /// a panel of the output's gradient just before it multiplies that with all of them.
  void compute_by_output_panels(float* out) const {
    const Pieces blocks = even_pieces(grid_.count(), block_tiles_);
    Tensor transformed = Tensor::empty({in_panels_.count() * input_panel_.floats()});
    auto* inputs = transformed.mutable_data<float>();
    ThreadScratch grad_memory(grad_panel_.floats());
    ThreadScratch sum_memory(sums_.floats());
    for (int64_t block = 0; block < blocks.count(); ++block) {
      const TileRows rows(grid_, blocks[block]);
      parallel_for(Pieces(rows.tiles(), 16),
                   [&](Range tiles) { transform_inputs(inputs, rows, tiles); });
      parallel_for(out_panels_.count(), [&](int64_t panel) {
        const Planes grads = grad_panel_.at(grad_memory.get());
        const Planes sums = sums_.at(sum_memory.get());
        form_.output_grad(grads, grad_, rows.block(rows.tiles(), out_panels_[panel]));
        for (int64_t i = 0; i < in_panels_.count(); ++i) {
          const int64_t pair = panel * in_panels_.count() + i;
          multiply(sums, {grads, inputs_in(inputs, i)}, pair, rows, false);
          finish(out, sums, pair, block > 0);
        }
      });
    }
  }

  struct Operands {
    Planes grads;
    Planes inputs;
  };

  // A transformed block has the panels of the input, and then those of the output's gradient.

  int64_t block_floats() const {
    return out_panels_.count() * grad_panel_.floats() + in_panels_.count() * input_panel_.floats();
  }

  Planes inputs_in(float* block, int64_t panel) const {
    return input_panel_.at(block + panel * input_panel_.floats());
  }

  Planes grads_in(float* block, int64_t panel) const {
    return grad_panel_.at(block + in_panels_.count() * input_panel_.floats() +
                          panel * grad_panel_.floats());
  }

  Operands operands_in(float* block, int64_t pair) const {
    return {grads_in(block, pair / in_panels_.count()),
            inputs_in(block, pair % in_panels_.count())};
  }

  void transform_inputs(float* block, const TileRows& rows, Range tiles) const {
    for (int64_t i = 0; i < in_panels_.count(); ++i) {
      form_.input(inputs_in(block, i), input_, padding_, rows.block(tiles, in_panels_[i]));
    }
  }

  void transform(float* block, const TileRows& rows, Range tiles) const {
    for (int64_t i = 0; i < out_panels_.count(); ++i) {
      form_.output_grad(grads_in(block, i), grad_, rows.block(tiles, out_panels_[i]));
    }
    transform_inputs(block, rows, tiles);
  }

  void multiply(const Planes& sums, const Operands& operands, int64_t pair, const TileRows& rows,
                bool accumulate) const {
    const auto& [grads, inputs] = operands;
    const Range later = following(rows.tiles(), {0, grid_.count()});
    const Span later_grad =
        part_of(grid_.rows_under(later, form_.output_step, grad_), pair, panel_pairs_);
    const Span later_input =
        part_of(grid_.rows_under(later, form_.input_step, input_), pair, panel_pairs_);
    const int64_t count = std::ssize(plane_pairs_);
    for (int64_t i = 0; i < count; ++i) {
      const PlanePair now = plane_pairs_[i];
      const PlanePair next = plane_pairs_[std::min(i + 1, count - 1)];
      const Range needed = rows.needed_by(now.tile);
      kernels().gemm(
          {.c = {plane_of(sums, now.filter).first, sum_rows_.data()},
           .a = {plane_of(grads, now.tile).first, grad_channels_.data(),
                 &grad_tiles_[needed.begin]},
           .b = plane_of(inputs, now.tile).from(needed.begin, 0).readable(),
           .rows = out_channels(pair).size(),
           .columns = in_channels(pair).size(),
           .depth = needed.size(),
           .accumulate = accumulate || (i > 0 && plane_pairs_[i - 1].filter == now.filter),
           .needed_soon = {part_of(later_grad, i, count), part_of(later_input, i, count),
                           span_of(inputs, next.tile), span_of(grads, next.tile)}});
    }
  }

  Range out_channels(int64_t pair) const { return out_panels_[pair / in_panels_.count()]; }
  Range in_channels(int64_t pair) const { return in_panels_[pair % in_panels_.count()]; }

  void finish(float* filters, const Planes& sums, int64_t pair, bool accumulate) const {
    form_.filter_grads({filters, 3, 3, input_.channels}, sums, out_channels(pair),
                       in_channels(pair), accumulate);
  }

  const WinogradForm& form_;
  Images<const float> grad_;
  Images<const float> input_;
  Padding padding_;
  TileGrid grid_;
  Pieces out_panels_;
  Pieces in_panels_;
  int64_t panel_pairs_;
  int64_t block_tiles_;
  std::vector<PlanePair> plane_pairs_ = plane_pairs(form_);
  PlaneLayout grad_panel_ =
      PlaneLayout::in_strips(form_.points, block_tiles_, out_panels_[0].size());
  PlaneLayout input_panel_ =
      PlaneLayout::in_strips(form_.points, block_tiles_, in_panels_[0].size());
  PlaneLayout sums_ =
      PlaneLayout::in_rows(form_.filter_points, out_panels_[0].size(), in_panels_[0].size());
  Offsets sum_rows_ = multiples_of(sums_.plane.row_step, panel_width);
  Offsets grad_channels_ = StripLayout(block_tiles_, panel_width).column_offsets(panel_width);
  Offsets grad_tiles_ = multiples_of(max_lanes, block_tiles_);
};

}  // namespace

void winograd_weight_grad(const WinogradForm& form, Tensor& out, const Tensor& grad,
                          const Tensor& input, Size2d padding) {
  WeightGrad(form, grad, input, padding).compute(out);
}

}  // namespace lockstep::cpu
