#include <array>

#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

// The transforms of F(4x4, 3x3), vectorised over channels. In the usual notation,
//
//   output = A^T [(G filter G^T) * (B^T input B)] A
//   filter gradient = G^T [(A output gradient A^T) * (B^T input B)] G
//
// The matrices evaluate and interpolate polynomials at 0, +-p, +-q and infinity. These p and q
// are exact in binary, and halve the rounding error of the textbook's 1 and 2.
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr float p = 0.625F;
constexpr float q = 1.5F;
constexpr float p2 = p * p;
constexpr float q2 = q * q;
// One over the product of a point's distances to the other finite points.
constexpr float scale_0 = 1 / (p2 * q2);
constexpr float scale_p = 1 / (2 * p2 * (p2 - q2));
constexpr float scale_q = 1 / (2 * q2 * (q2 - p2));

template <size_t Count>
using Line = std::array<Vec, Count>;

constexpr auto times_b_transposed = [](const Line<6>& d) -> Line<6> {
  const Vec even_p = d[4] - q2 * d[2];
  const Vec odd_p = d[3] - q2 * d[1];
  const Vec even_q = d[4] - p2 * d[2];
  const Vec odd_q = d[3] - p2 * d[1];
  return {d[4] + p2 * q2 * d[0] - (p2 + q2) * d[2],
          even_p + p * odd_p,
          even_p - p * odd_p,
          even_q + q * odd_q,
          even_q - q * odd_q,
          d[5] + p2 * q2 * d[1] - (p2 + q2) * d[3]};
};

constexpr auto times_g = [](const Line<3>& g) -> Line<6> {
  const Vec even_p = scale_p * g[0] + scale_p * p2 * g[2];
  const Vec even_q = scale_q * g[0] + scale_q * q2 * g[2];
  return {scale_0 * g[0],
          even_p + scale_p * p * g[1],
          even_p - scale_p * p * g[1],
          even_q + scale_q * q * g[1],
          even_q - scale_q * q * g[1],
          g[2]};
};

constexpr auto times_g_transposed = [](const Line<6>& u) -> Line<3> {
  const Vec sum_p = u[1] + u[2];
  const Vec sum_q = u[3] + u[4];
  return {scale_0 * u[0] + scale_p * sum_p + scale_q * sum_q,
          scale_p * p * (u[1] - u[2]) + scale_q * q * (u[3] - u[4]),
          u[5] + scale_p * p2 * sum_p + scale_q * q2 * sum_q};
};

constexpr auto times_a = [](const Line<4>& y) -> Line<6> {
  const Vec even_p = y[0] + p2 * y[2];
  const Vec odd_p = y[1] + p2 * y[3];
  const Vec even_q = y[0] + q2 * y[2];
  const Vec odd_q = y[1] + q2 * y[3];
  return {y[0], even_p + p * odd_p, even_p - p * odd_p, even_q + q * odd_q, even_q - q * odd_q,
          y[3]};
};

constexpr auto times_a_transposed = [](const Line<6>& m) -> Line<4> {
  const Vec sum_p = m[1] + m[2];
  const Vec sum_q = m[3] + m[4];
  const Vec difference_p = m[1] - m[2];
  const Vec difference_q = m[3] - m[4];
  return {m[0] + sum_p + sum_q, p * difference_p + q * difference_q, p2 * sum_p + q2 * sum_q,
          m[5] + p2 * p * difference_p + q2 * q * difference_q};
};

/// Applies `times_matrix` along the rows of a square, then along its columns.
template <int64_t In, int64_t Out, typename Read, typename Transform, typename Write>
[[gnu::always_inline]] inline void transform_square(Read read, Transform times_matrix,
                                                    Write write) {
  std::array<Line<Out>, In> halfway;
#pragma GCC unroll 6
  for (int64_t y = 0; y < In; ++y) {
    Line<In> row;
#pragma GCC unroll 6
    for (int64_t x = 0; x < In; ++x) row[x] = read(y, x);
    halfway[y] = times_matrix(row);
  }
#pragma GCC unroll 6
  for (int64_t x = 0; x < Out; ++x) {
    Line<In> column;
#pragma GCC unroll 6
    for (int64_t y = 0; y < In; ++y) column[y] = halfway[y][x];
    const Line<Out> result = times_matrix(column);
#pragma GCC unroll 6
    for (int64_t y = 0; y < Out; ++y) write(y, x, result[y]);
  }
}

auto plane_reader(const Planes& planes, int64_t row, int64_t column) {
  return [first = planes.first + row * planes.row_step + column, step = planes.plane_step](
             int64_t y, int64_t x) { return load(first + (y * 6 + x) * step); };
}

auto plane_writer(const Planes& planes, int64_t row, int64_t column) {
  return [first = planes.first + row * planes.row_step + column, step = planes.plane_step](
             int64_t y, int64_t x, Vec value) { store(first + (y * 6 + x) * step, value); };
}

/// Where a tile lies in its images. It may reach over any edge.
class Tile {
 public:
  template <typename T>
  Tile(const Images<T>& images, const TileBlock& block, int64_t index, Padding padding)
      : row_step_(images.width * images.channels), column_step_(images.channels) {
    const auto [rows, columns] = block.tiling;
    const int64_t top = index / columns % rows * 4 - padding.top;
    const int64_t left = index % columns * 4 - padding.left;
    corner_ = (index / (rows * columns) * images.height + top) * row_step_ + left * column_step_ +
              block.channels.begin;
    for (int i = 0; i < 6; ++i) {
      if (0 <= top + i && top + i < images.height) rows_inside_ |= 1U << i;
      if (0 <= left + i && left + i < images.width) columns_inside_ |= 1U << i;
    }
  }

  bool has(int64_t y, int64_t x) const {
    return ((rows_inside_ >> y) & 1) != 0 && ((columns_inside_ >> x) & 1) != 0;
  }
  int64_t offset(int64_t y, int64_t x) const { return corner_ + y * row_step_ + x * column_step_; }

 private:
  int64_t row_step_;
  int64_t column_step_;
  int64_t corner_;
  unsigned rows_inside_ = 0;
  unsigned columns_inside_ = 0;
};

template <int64_t Size, typename Transform>
void tiles_to_planes(const Planes planes, const Images<const float> images, Padding padding,
                     const TileBlock& block, Transform times_matrix) {
  for (int64_t row = 0; row < block.tiles.size(); ++row) {
    const Tile tile(images, block, block.tiles.begin + row, padding);
    for_each_vector(block.channels.size(), [&](int64_t channel, auto access) {
      const auto read = [&](int64_t y, int64_t x) {
        return tile.has(y, x) ? access.load(images.first + (tile.offset(y, x) + channel)) : Vec{};
      };
      transform_square<Size, 6>(read, times_matrix, plane_writer(planes, row, channel));
    });
  }
}

/// For filters whose output channels are neighbours in memory.
void filters_to_planes(const Planes planes, const Filters filters, int64_t in_count,
                       int64_t out_count) {
  for (int64_t in = 0; in < in_count; ++in) {
    for_each_vector(out_count, [&](int64_t out, auto access) {
      const float* first = filters.first + in * filters.in_step + out;
      const auto read = [&](int64_t y, int64_t x) {
        return access.load(first + (y * 3 + x) * filters.tap_step);
      };
      transform_square<3, 6>(read, times_g, plane_writer(planes, in, out));
    });
  }
}

}  // namespace

[[gnu::flatten]] void winograd_input(const Planes& planes, const Images<const float>& input,
                                     Padding padding, const TileBlock& block) {
  tiles_to_planes<6>(planes, input, padding, block, times_b_transposed);
}

[[gnu::flatten]] void winograd_output_grad(const Planes& planes, const Images<const float>& grad,
                                           const TileBlock& block) {
  tiles_to_planes<4>(planes, grad, {0, 0}, block, times_a);
}

[[gnu::flatten]] void winograd_filters(const Planes& planes, const Filters& filters, Range in,
                                       Range out) {
  const float* first = filters.first + in.begin * filters.in_step + out.begin * filters.out_step;
  if (filters.out_step == 1) {
    filters_to_planes(planes, {first, filters.tap_step, filters.in_step, 1}, in.size(), out.size());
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
    filters_to_planes({planes.first + row * planes.row_step, planes.plane_step, planes.row_step},
                      {turned.data(), tap_size, panel_width, 1}, count, out.size());
  }
}

[[gnu::flatten]] void winograd_output(const Images<float>& out, const Planes& planes,
                                      const float* bias, const TileBlock& block) {
  float* const pixels = out.first;
  for (int64_t row = 0; row < block.tiles.size(); ++row) {
    const Tile tile(out, block, block.tiles.begin + row, {0, 0});
    for_each_vector(block.channels.size(), [&](int64_t channel, auto access) {
      const Vec shift = bias ? access.load(bias + block.channels.begin + channel) : Vec{};
      const auto write = [&](int64_t y, int64_t x, Vec value) {
        if (tile.has(y, x)) access.store(pixels + tile.offset(y, x) + channel, value + shift);
      };
      transform_square<6, 4>(plane_reader(planes, row, channel), times_a_transposed, write);
    });
  }
}

[[gnu::flatten]] void winograd_filter_grads(const Images<float>& grads, const Planes& planes,
                                            Range out, Range in) {
  const int64_t tap_step = grads.channels;
  for (int64_t row = 0; row < out.size(); ++row) {
    float* const filter = grads.pixel(out.begin + row, 0, 0) + in.begin;
    for_each_vector(in.size(), [&](int64_t channel, auto access) {
      const auto write = [&](int64_t y, int64_t x, Vec value) {
        access.store(filter + (y * 3 + x) * tap_step + channel, value);
      };
      transform_square<6, 3>(plane_reader(planes, row, channel), times_g_transposed, write);
    });
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
