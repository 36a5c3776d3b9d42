#include "cpu/winograd_weight_grad.h"

#include <algorithm>

#include "cpu/parallel.h"
#include "cpu/winograd_planes.h"

// For each plane, the gradient is [out channels, tiles] x [tiles, in channels]. A task
// works on a pair of panels: 64 x 64 channels, whose sums stay in its second-level cache.
namespace lockstep::cpu {
namespace {

// All of these fix the order of the sums, so changing them changes bits.
constexpr int64_t least_products_to_share_transforms = 512;
constexpr int64_t tiles_per_shared_block = 128;
constexpr int64_t tiles_per_private_block = 32;
constexpr int64_t least_tiles_per_partial_sum = 128;
constexpr int64_t wanted_tasks = 16;

class WeightGrad {
 public:
  WeightGrad(const WinogradForm& form, const Tensor& grad, const Tensor& input, Size2d padding)
      : form_(form),
        grad_(readable_images(grad)),
        input_(readable_images(input)),
        padding_{padding.height, padding.width},
        tiling_(tiling_of(form_, grad)),
        tile_count_(grad.size(0) * tiling_.rows * tiling_.columns),
        out_panels_(grad_.channels, panel_width),
        in_panels_(input_.channels, panel_width),
        pairs_(out_panels_.count() * in_panels_.count()) {}

  void compute(Tensor& out) const {
    if (pairs_ * form_.planes >= least_products_to_share_transforms) {
      compute_with_shared_transforms(out.mutable_data<float>());
    } else {
      compute_by_chunks_of_tiles(out);
    }
  }

 private:
  /// With few channels, a task transforms what it needs by itself. That repeats a little work, but
  /// keeps everything in its core's cache.
  void compute_by_chunks_of_tiles(Tensor& out) const {
    const Pieces chunks(tile_count_,
                        std::max(least_tiles_per_partial_sum,
                                 divide_up(tile_count_, divide_up(wanted_tasks, pairs_))));
    Tensor partials = chunks.count() > 1 ? Tensor::empty({chunks.count(), out.numel()}) : out;
    auto* first_partial = partials.mutable_data<float>();
    const PlaneSize block_size(form_, tiles_per_private_block, panel_width);
    ThreadScratch scratch(sum_size_.floats + 2 * block_size.floats);
    parallel_for(chunks.count() * pairs_, [&](int64_t task) {
      const int64_t pair = task % pairs_;
      const Planes sums = sum_size_.at(scratch.get());
      const Planes grads = block_size.at(sums.first + sum_size_.floats);
      const Planes inputs = block_size.at(grads.first + block_size.floats);
      const Pieces blocks(chunks[task / pairs_], tiles_per_private_block);
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const Range tiles = blocks[block];
        const Range next = following(tiles, blocks.whole);
        form_.output_grad(grads, grad_, {tiling_, tiles, out_channels(pair)});
        form_.input(inputs, input_, padding_, {tiling_, tiles, in_channels(pair)});
        Gemm product = product_of(pair, tiles);
        product.accumulate = block > 0;
        product.needed_soon = {rows_under(next, tiling_, form_.output_step, grad_),
                               rows_under(next, tiling_, form_.input_step, input_)};
        multiply_planes(form_, sums, grads, inputs, product);
      }
      finish(first_partial + task / pairs_ * out.numel(), sums, pair, false);
    });
    if (chunks.count() > 1) sum_partials(out.mutable_data<float>(), partials);
  }

  /// With many channels, each panel is in many pairs. So a block of tiles is transformed once.
  void compute_with_shared_transforms(float* out) const {
    const Pieces blocks = even_pieces(tile_count_, tiles_that_fit(form_, tiles_per_shared_block));
    const PlaneSize block_size(form_, blocks.piece_size, panel_width);
    const int64_t grad_panels = out_panels_.count();
    Tensor transformed = Tensor::empty({grad_panels + in_panels_.count(), block_size.floats});
    const auto panel = [&, first = transformed.mutable_data<float>()](int64_t index) {
      return block_size.at(first + index * block_size.floats);
    };
    ThreadScratch scratch(sum_size_.floats);
    for (int64_t block = 0; block < blocks.count(); ++block) {
      const Range tiles = blocks[block];
      const Pieces parts(tiles, 8);
      parallel_for(parts, [&](Range part) {
        const int64_t row = part.begin - tiles.begin;
        for (int64_t i = 0; i < grad_panels; ++i) {
          form_.output_grad(from_element(panel(i), row, 0), grad_, {tiling_, part, out_panels_[i]});
        }
        for (int64_t i = 0; i < in_panels_.count(); ++i) {
          form_.input(from_element(panel(grad_panels + i), row, 0), input_, padding_,
                      {tiling_, part, in_panels_[i]});
        }
      });
      parallel_for(pairs_, [&](int64_t pair) {
        const Planes sums = sum_size_.at(scratch.get());
        const Planes grads = panel(pair / in_panels_.count());
        const Planes inputs = panel(grad_panels + pair % in_panels_.count());
        multiply_planes(form_, sums, grads, inputs, product_of(pair, tiles));
        finish(out, sums, pair, block > 0);
      });
    }
  }

  Range out_channels(int64_t pair) const { return out_panels_[pair / in_panels_.count()]; }
  Range in_channels(int64_t pair) const { return in_panels_[pair % in_panels_.count()]; }

  Gemm product_of(int64_t pair, Range tiles) const {
    return {.c = {nullptr, rows_.data()},
            .a = {nullptr, columns_.data(), rows_.data()},
            .rows = out_channels(pair).size(),
            .columns = in_channels(pair).size(),
            .depth = tiles.size()};
  }

  void finish(float* filters, const Planes& sums, int64_t pair, bool accumulate) const {
    form_.filter_grads({filters, 3, 3, input_.channels}, sums, out_channels(pair),
                       in_channels(pair), accumulate);
  }

  const WinogradForm& form_;
  Images<const float> grad_;
  Images<const float> input_;
  Padding padding_;
  Tiling tiling_;
  int64_t tile_count_;
  Pieces out_panels_;
  Pieces in_panels_;
  int64_t pairs_;
  PlaneSize sum_size_{form_, panel_width, panel_width};
  Offsets rows_ = multiples_of(panel_width, tiles_per_shared_block);
  Offsets columns_ = multiples_of(1, panel_width);
};

}  // namespace

void winograd_weight_grad(const WinogradForm& form, Tensor& out, const Tensor& grad,
                          const Tensor& input, Size2d padding) {
  WeightGrad(form, grad, input, padding).compute(out);
}

}  // namespace lockstep::cpu
