#include <algorithm>

#include "cpu/conv.h"
#include "cpu/images.h"
#include "cpu/parallel.h"
#include "cpu/slabs.h"

// A grouped convolution as a matrix product for each block of pixels and each slab of channels:
//
//   output [pixels, slab]          = windows [pixels, taps] x weight [taps, slab]
//   input's gradient               = the same, with windows of the output's gradient
//   weight's gradient [taps, slab] = windows^T x output's gradient [pixels, slab]
//
// A lane is always a result of its own, and the shapes alone cut the sums. So the vector width
// changes no bit.
namespace lockstep::cpu {
namespace {

// These fix the order of the sums, so changing them changes bits.
/// What a product keeps in the first-level cache.
constexpr int64_t floats_per_depth_block = 8192;
constexpr int64_t floats_per_lanewise_block = 4096;
/// The part of the weight, or of its gradient, that a task keeps in the second-level cache.
constexpr int64_t weight_floats_per_task = 32768;
constexpr int64_t tasks_per_weight_grad = 16;

/// The geometry of one pass.
struct GroupedPass {
  GroupedPass(Stencil::Direction direction, const Shape& source, const Shape& target,
              const Shape& weight, const Conv2dOptions& options)
      : slabs(source[1], target[1], options.groups, weight[2] * weight[3]),
        stencil(direction, source, target, {weight[2], weight[3]}, options, slabs.pixel_layout()),
        taps(weight[2] * weight[3] * source[1] / options.groups),
        slabs_by_task(even_pieces(slabs.count(),
                                  std::max<int64_t>(weight_floats_per_task / panel_floats(), 1))) {}

  /// A slab's panel is its part of the weight, as [taps, slabs.width()].
  int64_t panel_floats() const { return taps * slabs.width(); }

  /// A slab's share of what the next block reads and writes.
  std::array<Span, 2> needed_after(int64_t block, int64_t slab, const float* source,
                                   const float* target) const {
    if (block + 1 == stencil.block_count()) return {};
    const Range read = stencil.source_floats(stencil.block(block + 1));
    const Range written = stencil.target_floats(stencil.block(block + 1));
    return {part_of({source + read.begin, read.size()}, slab, slabs.count()),
            part_of({target + written.begin, written.size()}, slab, slabs.count())};
  }

  Slabs slabs;
  Stencil stencil;
  int64_t taps;
  Pieces slabs_by_task;
};

/// `pack` writes the panel of some channels, with the taps of one phase after those of the other.
void apply_stencil(Tensor& target, const Tensor& source, const Tensor& bias,
                   const GroupedPass& pass, const std::function<void(Rows<float>, Range)>& pack) {
  const Slabs& slabs = pass.slabs;
  const Stencil& stencil = pass.stencil;
  Tensor panels = Tensor::empty({slabs.count(), pass.panel_floats()});
  auto* first_panel = panels.mutable_data<float>();
  parallel_for(pass.slabs_by_task, [&](Range some) {
    for (int64_t slab = some.begin; slab < some.end; ++slab) {
      float* panel = first_panel + slab * pass.panel_floats();
      if (slabs[slab].size() < slabs.width()) std::fill_n(panel, pass.panel_floats(), 0.0F);
      pack({panel, slabs.width()}, slabs[slab]);
    }
  });
  std::vector<float> shifts = padded_bias(bias);
  shifts.resize(shifts.size() + max_lanes);  // A slab may start in the middle of a vector.

  auto* first_target = target.mutable_data<float>();
  ThreadScratch bands(stencil.band_floats());
  const Images<const float> images = readable_images(source);
  const int64_t tasks_per_block = pass.slabs_by_task.count();
  parallel_for(stencil.block_count() * tasks_per_block, [&](int64_t task) {
    float* const band = bands.get();
    const int64_t index = task / tasks_per_block;
    const Stencil::Block block = stencil.block(index);
    const Range some = pass.slabs_by_task[task % tasks_per_block];
    for (int64_t slab = some.begin; slab < some.end; ++slab) {
      slabs.copy_band(band, images, stencil, block, slab);
      const float* panel = first_panel + slab * pass.panel_floats();
      const auto [read, written] = pass.needed_after(index, slab, images.first, first_target);
      const int64_t phases = std::ssize(stencil.phases());
      for (int64_t i = 0; i < phases; ++i) {
        const Stencil::Phase& phase = stencil.phases()[i];
        const int64_t pixels = stencil.pixels_in(block, phase);
        if (pixels > 0 && !phase.taps.empty()) {
          kernels().gemm(
              {.c = {first_target + stencil.target_floats(block).begin + slabs[slab].begin,
                     phase.targets.data()},
               .a = {band, phase.corners.data(), phase.taps.data()},
               .b = {panel, slabs.width()},
               .rows = pixels,
               .columns = slabs[slab].size(),
               .depth = std::ssize(phase.taps),
               .bias = bias.defined() ? &shifts[slabs[slab].begin] : nullptr,
               .lanewise = slabs.are_lanewise(),
               .depth_block = floats_per_depth_block / slabs.width(),
               .needed_soon = {part_of(read, i, phases), part_of(written, i, phases)}});
        }
        panel += std::ssize(phase.taps) * slabs.width();
      }
    }
  });
}

class GroupedConv final : public ConvAlgorithm {
 public:
  bool suits(const Shape& /*weight*/, const Shape& /*output*/,
             const Conv2dOptions& options) const override {
    return options.groups > 1;
  }

  void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
               const Conv2dOptions& options) const override {
    const GroupedPass pass(Stencil::Direction::forward, input.shape(), out.shape(), weight.shape(),
                           options);
    apply_stencil(out, input, bias, pass, [&](Rows<float> panel, Range filters) {
      kernels().transpose({panel.first, panel.step},
                          {weight.data<float>() + filters.begin * pass.taps, pass.taps},
                          filters.size(), pass.taps);
    });
  }

  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    const GroupedPass pass(Stencil::Direction::backward, grad.shape(), out.shape(), weight.shape(),
                           options);
    const auto& phases = pass.stencil.phases();
    // A stride may skip pixels.
    if (std::ranges::any_of(phases, [](const auto& phase) { return phase.taps.empty(); }))
      out.fill(0);

    const int64_t filters = weight.size(0) / options.groups;
    const int64_t depth = weight.size(1);
    const int64_t filter_floats = weight.numel() / weight.size(0);
    const auto* first_weight = weight.data<float>();
    apply_stencil(out, grad, {}, pass, [&](Rows<float> panel, Range channels) {
      Offsets columns;
      for (int64_t c = channels.begin; c < channels.end; ++c) {
        columns.push_back(c / depth * filters * filter_floats + c % depth);
      }
      for (const Stencil::Phase& phase : phases) {
        for (const int64_t tap : phase.kernel_taps) {
          for (int64_t filter = 0; filter < filters; ++filter, panel.first += panel.step) {
            const float* row = first_weight + filter * filter_floats + tap * depth;
            std::ranges::transform(columns, panel.first, [&](int64_t at) { return row[at]; });
          }
        }
      }
    });
  }

  /// A task sums a chunk of the blocks for some of the slabs.
  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
    const GroupedPass pass(Stencil::Direction::forward, input.shape(), grad.shape(), out.shape(),
                           options);
    const Slabs& slabs = pass.slabs;
    const Stencil& stencil = pass.stencil;
    const Stencil::Phase& windows = stencil.phases().front();
    const int64_t tasks_per_chunk = pass.slabs_by_task.count();
    const Pieces chunks(stencil.block_count(),
                        divide_up(stencil.block_count() * tasks_per_chunk, tasks_per_weight_grad));
    const PartialSums partials(out, chunks.count());

    const int64_t width = slabs.width();
    const int64_t depth_block =
        slabs.are_lanewise()
            ? std::max<int64_t>(floats_per_lanewise_block / slabs.pixel_layout().floats(), 16)
            : floats_per_depth_block / width;
    const Offsets sum_rows = multiples_of(width, pass.taps);
    const Images<const float> images = readable_images(input);
    const auto* first_grad = grad.data<float>();
    ThreadScratch bands(stencil.band_floats());
    ThreadScratch grad_panels(std::ssize(windows.corners) * width);
    ThreadScratch sums(pass.slabs_by_task.piece_size * pass.panel_floats());
    parallel_for(chunks.count() * tasks_per_chunk, [&](int64_t task) {
      const int64_t chunk = task / tasks_per_chunk;
      const Range some = pass.slabs_by_task[task % tasks_per_chunk];
      float* const band = bands.get();
      float* const grad_panel = grad_panels.get();
      const auto sums_of = [&, first = sums.get()](int64_t slab) {
        return first + (slab - some.begin) * pass.panel_floats();
      };
      for (int64_t index = chunks[chunk].begin; index < chunks[chunk].end; ++index) {
        const Stencil::Block block = stencil.block(index);
        const int64_t pixels = stencil.pixels_in(block, windows);
        const float* grad_rows = first_grad + stencil.target_floats(block).begin;
        for (int64_t slab = some.begin; slab < some.end; ++slab) {
          slabs.copy_band(band, images, stencil, block, slab);
          kernels().pad_rows({grad_panel, width}, {grad_rows + slabs[slab].begin, grad.size(1)},
                             pixels, slabs[slab].size());
          const auto [read, written] = pass.needed_after(index, slab, images.first, first_grad);
          kernels().gemm({.c = {sums_of(slab), sum_rows.data()},
                          .a = {band, windows.taps.data(), windows.corners.data()},
                          .b = {grad_panel, width},
                          .rows = pass.taps,
                          .columns = slabs[slab].size(),
                          .depth = pixels,
                          .accumulate = index > chunks[chunk].begin,
                          .lanewise = slabs.are_lanewise(),
                          .depth_block = depth_block,
                          .needed_soon = {read, written}});
        }
      }
      for (int64_t slab = some.begin; slab < some.end; ++slab) {
        kernels().transpose({partials[chunk] + slabs[slab].begin * pass.taps, pass.taps},
                            {sums_of(slab), width}, pass.taps, slabs[slab].size());
      }
    });
    partials.add_up();
  }
};

}  // namespace

const ConvAlgorithm& grouped_conv() {
  static const GroupedConv algorithm;
  return algorithm;
}

}  // namespace lockstep::cpu
