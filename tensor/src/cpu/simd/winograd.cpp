#include <array>

#include "cpu/simd/declarations.h"
#include "cpu/simd/winograd_matrices.h"

// Moves tiles and filters into Winograd's planes and back, a vector of channels at a time.
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Applies a matrix along the rows of a square, then along its columns. Elements are read row by
/// row, and written column by column, so planes hold the transpose. Both callbacks get a position.
template <auto TimesMatrix, int64_t In, int64_t Out, typename Read, typename Write>
[[gnu::always_inline]] inline void transform_square(Read read, Write write) {
  std::array<Line<Out>, In> halfway;
#pragma GCC unroll 9
  for (int64_t y = 0; y < In; ++y) {
    Line<In> row;
#pragma GCC unroll 9
    for (int64_t x = 0; x < In; ++x) row[x] = read(y * In + x);
    halfway[y] = TimesMatrix(row);
  }
#pragma GCC unroll 9
  for (int64_t x = 0; x < Out; ++x) {
    Line<In> column;
#pragma GCC unroll 9
    for (int64_t y = 0; y < In; ++y) column[y] = halfway[y][x];
    const Line<Out> result = TimesMatrix(column);
#pragma GCC unroll 9
    for (int64_t y = 0; y < Out; ++y) write(x * Out + y, result[y]);
  }
}

/// The address of each pixel of a tile, row by row.
template <typename T, int64_t Size>
using TilePixels = std::array<T*, Size * Size>;

/// Tiles start `Step` pixels apart. Pixels beyond the edge of the images get the address `outside`.
template <int64_t Size, int64_t Step, typename T>
TilePixels<T, Size> locate_tile(const Images<T>& images, const TileBlock& block, int64_t number,
                                Padding padding, T* outside) {
  const int64_t index = block.tiles.begin + number;
  const int64_t row = index / block.tiling.columns;
  const int64_t sample = row / block.tiling.rows;
  const int64_t top = row % block.tiling.rows * Step - padding.top;
  const int64_t left = index % block.tiling.columns * Step - padding.left;
  TilePixels<T, Size> pixels;
  pixels.fill(outside);
  const Range rows{std::max<int64_t>(top, 0), std::min(top + Size, images.height)};
  const Range columns{std::max<int64_t>(left, 0), std::min(left + Size, images.width)};
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t x = columns.begin; x < columns.end; ++x) {
      pixels[(y - top) * Size + x - left] = images.pixel(sample, y, x) + block.channels.begin;
    }
  }
  return pixels;
}

/// One vector in each plane.
Rows<float> through_planes(const Planes& planes, int64_t row, int64_t column) {
  return {planes.first + row * planes.row_step + column, planes.plane_step};
}

// The next four stay out of line. In a loop, the compiler would work out all their addresses ahead
// of it, and keep them on the stack.

template <auto TimesMatrix, int64_t Size, int64_t Points, typename Access>
[[gnu::noinline, gnu::flatten]] void tile_to_planes(Rows<float> planes,
                                                    const TilePixels<const float, Size>& pixels,
                                                    int64_t channel, Access access) {
  transform_square<TimesMatrix, Size, Points>(
      [&](int64_t pixel) { return access.load(pixels[pixel] + channel); },
      [&](int64_t plane, Vec value) { store(planes.first + plane * planes.step, value); });
}

template <typename Form, typename Access>
[[gnu::noinline, gnu::flatten]] void planes_to_tile(const TilePixels<float, Form::outputs>& pixels,
                                                    int64_t channel, Rows<float> planes, Vec bias,
                                                    Access access) {
  transform_square<Form::times_a_transposed, Form::points, Form::outputs>(
      [&](int64_t plane) { return load(planes.first + plane * planes.step); },
      [&](int64_t pixel, Vec value) { access.store(pixels[pixel] + channel, value + bias); });
}

template <typename Form, typename Access>
[[gnu::noinline, gnu::flatten]] void filter_to_planes(Rows<float> planes, Rows<const float> taps,
                                                      Access access) {
  transform_square<Form::times_g, 3, Form::points>(
      [&](int64_t tap) { return access.load(taps.first + tap * taps.step); },
      [&](int64_t plane, Vec value) { store(planes.first + plane * planes.step, value); });
}

template <typename Form, typename Access>
[[gnu::noinline, gnu::flatten]] void planes_to_filter(Rows<float> taps, Rows<float> planes,
                                                      bool accumulate, Access access) {
  transform_square<Form::times_g_transposed, Form::points, 3>(
      [&](int64_t plane) { return load(planes.first + plane * planes.step); },
      [&](int64_t tap, Vec value) {
        float* const address = taps.first + tap * taps.step;
        access.store(address, accumulate ? access.load(address) + value : value);
      });
}

template <auto TimesMatrix, int64_t Size, int64_t Step, int64_t Points>
void tiles_to_planes(const Planes& planes, const Images<const float>& images, Padding padding,
                     const TileBlock& block) {
  alignas(Vec) static constexpr std::array<float, panel_width> zeros{};
  for (int64_t row = 0; row < block.tiles.size(); ++row) {
    const auto pixels = locate_tile<Size, Step>(images, block, row, padding, zeros.data());
    for_each_vector(block.channels.size(), [&](int64_t channel, auto access) {
      tile_to_planes<TimesMatrix, Size, Points>(through_planes(planes, row, channel), pixels,
                                                channel, access);
    });
  }
}

template <typename Form>
constexpr auto transform_input =
    tiles_to_planes<Form::times_b_transposed, Form::inputs, Form::input_step, Form::points>;

template <typename Form>
void transform_output_grad(const Planes& planes, const Images<const float>& grad,
                           const TileBlock& block) {
  tiles_to_planes<Form::times_a, Form::outputs, Form::outputs, Form::points>(planes, grad, {0, 0},
                                                                             block);
}

/// For filters whose output channels are neighbours in memory.
template <typename Form>
void filters_to_planes(const Planes& planes, const Filters& filters, int64_t in_count,
                       int64_t out_count) {
  for (int64_t in = 0; in < in_count; ++in) {
    for_each_vector(out_count, [&](int64_t out, auto access) {
      filter_to_planes<Form>(through_planes(planes, in, out),
                             {filters.first + in * filters.in_step + out, filters.tap_step},
                             access);
    });
  }
}

template <typename Form>
void transform_filters(const Planes& planes, const Filters& filters, Range in, Range out) {
  const float* first = filters.first + in.begin * filters.in_step + out.begin * filters.out_step;
  if (filters.out_step == 1) {
    filters_to_planes<Form>(planes, {first, filters.tap_step, filters.in_step, 1}, in.size(),
                            out.size());
    return;
  }
  constexpr int64_t tap_size = max_lanes * panel_width;
  alignas(Vec) std::array<float, 9 * tap_size> turned;
  for (int64_t row = 0; row < in.size(); row += max_lanes) {
    const int64_t count = std::min(max_lanes, in.size() - row);
    for (int64_t tap = 0; tap < 9; ++tap) {
      transpose({&turned[tap * tap_size], panel_width},
                {first + tap * filters.tap_step + row, filters.out_step}, out.size(), count);
    }
    filters_to_planes<Form>(
        {planes.first + row * planes.row_step, planes.plane_step, planes.row_step},
        {turned.data(), tap_size, panel_width, 1}, count, out.size());
  }
}

template <typename Form>
void transform_output(const Images<float>& out, const Planes& planes, const float* bias,
                      const TileBlock& block) {
  alignas(Vec) std::array<float, panel_width> discarded;
  for (int64_t row = 0; row < block.tiles.size(); ++row) {
    const auto pixels =
        locate_tile<Form::outputs, Form::outputs>(out, block, row, {0, 0}, discarded.data());
    for_each_vector(block.channels.size(), [&](int64_t channel, auto access) {
      const Vec shift = bias ? access.load(bias + block.channels.begin + channel) : Vec{};
      planes_to_tile<Form>(pixels, channel, through_planes(planes, row, channel), shift, access);
    });
  }
}

template <typename Form>
void transform_filter_grads(const Images<float>& grads, const Planes& planes, Range out, Range in,
                            bool accumulate) {
  for (int64_t row = 0; row < out.size(); ++row) {
    for_each_vector(in.size(), [&](int64_t channel, auto access) {
      planes_to_filter<Form>(
          {grads.pixel(out.begin + row, 0, 0) + in.begin + channel, grads.channels},
          through_planes(planes, row, channel), accumulate, access);
    });
  }
}

template <typename Form>
constexpr WinogradForm for_all_passes = {.planes = Form::points * Form::points,
                                         .input_step = Form::input_step,
                                         .output_step = Form::outputs,
                                         .input = transform_input<Form>,
                                         .filters = transform_filters<Form>,
                                         .output = transform_output<Form>,
                                         .output_grad = transform_output_grad<Form>,
                                         .filter_grads = transform_filter_grads<Form>};

}  // namespace

constinit const WinogradForms winograd = {
    .same_size = for_all_passes<SameSize>,
    .halving = for_all_passes<Halving>,
    .doubling = {.planes = Doubling::points * Doubling::points,
                 .input_step = Doubling::input_step,
                 .output_step = Doubling::outputs,
                 .input = transform_input<Doubling>,
                 .filters = transform_filters<Halving>,
                 .output = transform_output<Doubling>}};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
