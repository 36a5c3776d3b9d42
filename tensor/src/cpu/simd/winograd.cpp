#include <array>
#include <span>

#include "cpu/simd/declarations.h"
#include "cpu/simd/winograd_matrices.h"

// Moves tiles and filters into Winograd's planes and back, up to `panel_width` channels at a time.
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

// A transform reads a square and writes one. Each of these kinds gives the address of a position,
// and accesses a vector of its channels.

/// Pixels beyond the edge of the images get the address `outside`.
template <typename T>
struct Tile {
  T* at(int64_t y, int64_t x) const {
    const bool is_inside = static_cast<uint64_t>(top + y) < static_cast<uint64_t>(image.height) &&
                           static_cast<uint64_t>(left + x) < static_cast<uint64_t>(image.width);
    return is_inside ? image.pixel(0, top + y, left + x) : outside;
  }
  Vec read(T* address, int64_t channel, auto access) const {
    prefetch(address + channel + ahead);
    return access.load(address + channel);
  }
  void write(T* address, int64_t channel, Vec value, auto access) const {
    access.store(address + channel, value + load(bias + channel));
  }

  Images<T> image;
  int64_t top;
  int64_t left;
  T* outside;
  int64_t ahead;  ///< How far on the next tile lies.
  const float* bias = nullptr;
};

/// The nine taps of some filters.
template <typename T>
struct Taps {
  T* at(int64_t y, int64_t x) const { return taps.first + (y * 3 + x) * taps.step; }
  Vec read(T* address, int64_t channel, auto access) const {
    prefetch(address + channel + ahead);
    return access.load(address + channel);
  }
  void write(T* address, int64_t channel, Vec value, auto access) const {
    prefetch(address + channel + ahead);
    access.store(address + channel, accumulate ? access.load(address + channel) + value : value);
  }

  Rows<T> taps;
  int64_t ahead;  ///< How far on the taps lie that are needed soon.
  bool accumulate = false;
};

/// One row of each plane. They are padded to whole vectors.
template <int64_t Points>
struct PlaneRows {
  float* at(int64_t y, int64_t x) const { return first + (y * Points + x) * plane_step; }
  int64_t offset_of(size_t channel) const {
    return static_cast<int64_t>(channel / max_lanes * strip_step + channel % max_lanes);
  }
  Vec read(const float* address, int64_t channel, auto /*access*/) const {
    return load(address + offset_of(channel));
  }
  void write(float* address, int64_t channel, Vec value, auto /*access*/) const {
    store(address + offset_of(channel), value);
  }

  PlaneRows(const Planes& planes, int64_t row)
      : first(planes.first.at(row, 0)),
        strip_step(planes.first.strip_step),
        plane_step(planes.plane_step) {}

  float* first;
  int64_t strip_step;
  int64_t plane_step;
};

/// The same for planes that are too large for the second-level cache. It fetches a later row.
template <int64_t Points>
struct FarPlaneRows : PlaneRows<Points> {
  FarPlaneRows(const Planes& planes, int64_t row, int64_t rows_ahead = 2)
      : PlaneRows<Points>(planes, row), ahead(rows_ahead * planes.first.row_step) {}

  Vec read(const float* address, int64_t channel, auto access) const {
    prefetch(address + this->offset_of(channel) + ahead);
    return PlaneRows<Points>::read(address, channel, access);
  }
  void write(float* address, int64_t channel, Vec value, auto access) const {
    prefetch(address + this->offset_of(channel) + ahead);
    PlaneRows<Points>::write(address, channel, value, access);
  }

  int64_t ahead;
};

/// Applies a matrix along the rows of a square, then along its columns, and writes the transpose.
/// The channels are innermost, so that a line's addresses and values all fit in registers.
template <auto TimesMatrix, int64_t In, int64_t Out, typename From, typename To>
[[gnu::always_inline]] inline void transform_square(const From from, const To to,
                                                    int64_t channels) {
  alignas(Vec) std::array<std::array<std::array<float, panel_width>, In>, Out> halfway;
#pragma GCC unroll 1
  for (int64_t y = 0; y < In; ++y) {
    std::array<decltype(from.at(0, 0)), In> sources;
#pragma GCC unroll 9
    for (int64_t x = 0; x < In; ++x) sources[x] = from.at(y, x);
    for_each_vector(channels, [&](int64_t channel, auto access) {
      Line<In> row;
#pragma GCC unroll 9
      for (int64_t x = 0; x < In; ++x) row[x] = from.read(sources[x], channel, access);
      const Line<Out> result = TimesMatrix(row);
#pragma GCC unroll 9
      for (int64_t x = 0; x < Out; ++x) store(&halfway[x][y][channel], result[x]);
    });
  }
#pragma GCC unroll 1
  for (int64_t x = 0; x < Out; ++x) {
    std::array<float*, Out> targets;
#pragma GCC unroll 9
    for (int64_t y = 0; y < Out; ++y) targets[y] = to.at(x, y);
    for_each_vector(channels, [&](int64_t channel, auto access) {
      Line<In> column;
#pragma GCC unroll 9
      for (int64_t y = 0; y < In; ++y) column[y] = load(&halfway[x][y][channel]);
      const Line<Out> result = TimesMatrix(column);
#pragma GCC unroll 9
      for (int64_t y = 0; y < Out; ++y) to.write(targets[y], channel, result[y], access);
    });
  }
}

/// Calls visit(row of the planes, tile, channels) for the tiles of a block, which start `step`
/// pixels apart.
template <typename T, typename Visit>
void for_each_tile(const Images<T>& images, const TileBlock& block, int64_t step, Padding padding,
                   T* outside, const Visit& visit) {
  int64_t x = block.tiles.begin % block.tiling.columns;
  int64_t y = block.tiles.begin / block.tiling.columns % block.tiling.rows;
  int64_t sample = block.tiles.begin / block.tiling.columns / block.tiling.rows;
  for (const int64_t row : std::span(block.rows, block.tiles.size())) {
    Images<T> image = images;
    image.first = images.pixel(sample, 0, 0) + block.channels.begin;
    Tile<T> tile{image, y * step - padding.top, x * step - padding.left, outside, 0};
    const T* const corner = images.pixel(sample, y * step, x * step);
    if (++x == block.tiling.columns) {
      x = 0;
      if (++y == block.tiling.rows) {
        y = 0;
        ++sample;
      }
    }
    tile.ahead = images.pixel(sample, y * step, x * step) - corner;
    // With so few channels, the loops over them would cost as much as the arithmetic.
    if (block.channels.size() == max_lanes) {
      visit(row, tile, max_lanes);
    } else {
      visit(row, tile, block.channels.size());
    }
  }
}

template <auto TimesMatrix, int64_t Size, int64_t Step, int64_t Points>
[[gnu::flatten]] void tiles_to_planes(const Planes& planes, const Images<const float>& images,
                                      Padding padding, const TileBlock& block) {
  alignas(Vec) static constexpr std::array<float, panel_width> zeros{};
  for_each_tile(images, block, Step, padding, zeros.data(),
                [&](int64_t row, auto tile, int64_t channels) {
                  transform_square<TimesMatrix, Size, Points>(
                      tile, FarPlaneRows<Points>(planes, row, 1), channels);
                });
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

template <typename Form>
[[gnu::flatten]] void transform_output(const Images<float>& out, const Planes& planes,
                                       const float* bias, const TileBlock& block) {
  alignas(Vec) std::array<float, panel_width> discarded;
  alignas(Vec) std::array<float, panel_width> shifts{};
  if (bias) std::copy_n(bias + block.channels.begin, block.channels.size(), shifts.begin());
  for_each_tile(out, block, Form::outputs, {0, 0}, discarded.data(),
                [&](int64_t row, auto tile, int64_t channels) {
                  tile.bias = shifts.data();
                  transform_square<Form::times_a_transposed, Form::points, Form::outputs>(
                      PlaneRows<Form::points>(planes, row), tile, channels);
                });
}

template <typename Form>
[[gnu::noinline, gnu::flatten]] void taps_to_planes(const Planes& planes, Rows<const float> taps,
                                                    int64_t ahead, int64_t channels) {
  transform_square<Form::times_g, 3, Form::filter_points>(
      Taps<const float>{taps, ahead}, FarPlaneRows<Form::filter_points>(planes, 0), channels);
}

/// For one strip of filters whose input channels are neighbours in memory.
template <typename Form>
void transpose_to_planes(const Planes& planes, const Filters& filters, int64_t in_count,
                         int64_t out_count) {
  constexpr int64_t most_rows = 64;
  constexpr int64_t tap_size = (most_rows + 1) * max_lanes;
  alignas(Vec) std::array<float, 9 * tap_size> turned;
  if (out_count < max_lanes) turned.fill(0);
  for (int64_t row = 0; row < in_count; row += most_rows) {
    const int64_t rows = std::min(most_rows, in_count - row);
    for (int64_t tap = 0; tap < 9; ++tap) {
      transpose({&turned[tap * tap_size], max_lanes},
                {filters.first + tap * filters.tap_step + row, filters.out_step}, out_count, rows);
    }
    // The rows of a strip follow each other, so several can pass for one wide row.
    for (int64_t done = 0; done < rows * max_lanes; done += panel_width) {
      taps_to_planes<Form>({{planes.first.at(row, 0) + done, panel_width}, planes.plane_step},
                           {&turned[done], tap_size}, 0,
                           std::min(panel_width, rows * max_lanes - done));
    }
  }
}

template <typename Form>
void transform_filters(const Planes& planes, const Filters& filters, Range in, Range out) {
  Filters part = filters;
  part.first += in.begin * filters.in_step + out.begin * filters.out_step;
  if (filters.out_step == 1) {
    for (int64_t row = 0; row < in.size(); ++row, part.first += filters.in_step) {
      taps_to_planes<Form>(planes.from(row, 0), {part.first, filters.tap_step}, 2 * filters.in_step,
                           out.size());
    }
    return;
  }
  for (int64_t done = 0; done < out.size(); done += max_lanes) {
    transpose_to_planes<Form>(planes.from(0, done), part, in.size(),
                              std::min(max_lanes, out.size() - done));
    part.first += max_lanes * filters.out_step;
  }
}

template <typename Form>
[[gnu::flatten]] void transform_filter_grads(const Images<float>& grads, const Planes& planes,
                                             Range out, Range in, bool accumulate) {
  for (int64_t row = 0; row < out.size(); ++row) {
    transform_square<Form::times_g_transposed, Form::filter_points, 3>(
        FarPlaneRows<Form::filter_points>(planes, row),
        Taps<float>{{grads.pixel(out.begin + row, 0, 0) + in.begin, grads.channels},
                    18 * grads.channels,
                    accumulate},
        in.size());
  }
}

template <typename Form>
constexpr WinogradForm for_all_passes = {.points = Form::points,
                                         .filter_points = Form::filter_points,
                                         .input_step = Form::input_step,
                                         .output_step = Form::outputs,
                                         .first_outputs = Form::first_outputs.data(),
                                         .input = transform_input<Form>,
                                         .filters = transform_filters<Form>,
                                         .output = transform_output<Form>,
                                         .output_grad = transform_output_grad<Form>,
                                         .filter_grads = transform_filter_grads<Form>};

}  // namespace

constinit const WinogradForms winograd = {
    .same_size = for_all_passes<SameSize>,
    .halving = for_all_passes<Halving>,
    .doubling = {.points = Doubling::points,
                 .filter_points = Doubling::filter_points,
                 .input_step = Doubling::input_step,
                 .output_step = Doubling::outputs,
                 .first_outputs = Doubling::first_outputs.data(),
                 .input = transform_input<Doubling>,
                 .filters = transform_filters<Halving>,
                 .output = transform_output<Doubling>}};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
