#include "cpu/pointwise_weight_grad.h"

#include <algorithm>

#include "cpu/gemm_operands.h"
#include "cpu/images.h"
#include "cpu/parallel.h"

// The gradient is [filters, pixels] x [pixels, channels]. Both operands are copied into strips, a
// block of pixels at a time: in place, wide rows would all fall into the same few cache sets.
namespace lockstep::cpu {
namespace {

// All of these fix the order of the sums, so changing them changes bits.
constexpr int64_t most_channels = 256;
constexpr int64_t most_packed_pixels = 128;
constexpr int64_t least_pixels_per_chunk = 512;
constexpr int64_t least_tasks = 16;

/// Copies some channels of the pixels that some pixels of the output read.
void pack_pixels(Strips<float> to, const Images<const float>& input, Size2d output, Size2d stride,
                 Range pixels, Range channels) {
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t row = pixel / output.width;
    const int64_t end = stride == 1 ? pixels.end : std::min((row + 1) * output.width, pixels.end);
    const float* first = input.pixel(row / output.height, row % output.height * stride.height,
                                     pixel % output.width * stride.width);
    kernels().pad_rows(to.from(pixel - pixels.begin, 0),
                       {first + channels.begin, stride.width * input.channels}, end - pixel,
                       channels.size());
    pixel = end;
  }
}

}  // namespace

void pointwise_weight_grad(Tensor& out, const Tensor& grad, const Tensor& input, Size2d stride) {
  const Images<const float> grads = readable_images(grad);
  const Images<const float> inputs = readable_images(input);
  const Size2d output(grads.height, grads.width);
  const Pieces filter_blocks(grads.channels, most_channels);
  const Pieces channel_blocks(inputs.channels, most_channels);
  const int64_t tasks_per_chunk = filter_blocks.count() * channel_blocks.count();
  const Pieces chunks(
      pixel_count(grad),
      std::max(least_pixels_per_chunk,
               divide_up(pixel_count(grad), divide_up(least_tasks, tasks_per_chunk))));
  const PartialSums partials(out, chunks.count());

  const StripLayout left(most_packed_pixels, filter_blocks[0].size());
  const StripLayout right(most_packed_pixels, channel_blocks[0].size());
  const int64_t sum_step = round_up(channel_blocks[0].size(), max_lanes) | max_lanes;
  const Offsets left_rows = left.column_offsets(filter_blocks[0].size());
  const Offsets left_columns = multiples_of(max_lanes, most_packed_pixels);
  const Offsets sum_rows = multiples_of(sum_step, filter_blocks[0].size());
  ThreadScratch scratch(left.floats + right.floats + filter_blocks[0].size() * sum_step);
  parallel_for(chunks.count() * tasks_per_chunk, [&](int64_t task) {
    const int64_t chunk = task / tasks_per_chunk;
    const Range filters = filter_blocks[task % tasks_per_chunk / channel_blocks.count()];
    const Range channels = channel_blocks[task % channel_blocks.count()];
    const Strips<float> a = left.at(scratch.get());
    const Strips<float> b = right.at(a.first + left.floats);
    float* const sums = b.first + right.floats;
    const Pieces blocks = even_pieces(chunks[chunk], most_packed_pixels);
    for (int64_t block = 0; block < blocks.count(); ++block) {
      const Range pixels = blocks[block];
      const Range next = following(pixels, blocks.whole);
      pack_pixels(a, grads, output, 1, pixels, filters);
      pack_pixels(b, inputs, output, stride, pixels, channels);
      kernels().gemm({.c = {sums, sum_rows.data()},
                      .a = {a.first, left_rows.data(), left_columns.data()},
                      .b = b.readable(),
                      .rows = filters.size(),
                      .columns = channels.size(),
                      .depth = pixels.size(),
                      .accumulate = block > 0,
                      .needed_soon = {span_of(grads, next, filters),
                                      stride == 1 ? span_of(inputs, next, channels) : Span()}});
    }
    for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
      std::copy_n(sums + (filter - filters.begin) * sum_step, channels.size(),
                  partials[chunk] + filter * inputs.channels + channels.begin);
    }
  });
  partials.add_up();
}

}  // namespace lockstep::cpu
