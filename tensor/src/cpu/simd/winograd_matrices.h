#pragma once

#include <array>

#include "cpu/simd/fma.h"

// Winograd's transforms along one axis, for three taps. In the usual notation,
//
//   output = A^T [(G filter) * (B^T input)]
//   filter gradient = G^T [(A output gradient) * (B^T input)]
//
// A tile reads `inputs` pixels, makes `points` products, and writes `outputs` pixels. The next one
// starts `input_step` further on. A filter has `filter_points`, of which the last serves all the
// remaining products. `first_outputs` has the first pixel that each product adds to.
namespace lockstep::cpu::LOCKSTEP_ISA {

template <size_t Count>
using Line = std::array<Vec, Count>;

/// F(4, 3), for stride 1. It evaluates and interpolates polynomials at 0, +-p, +-q and infinity.
/// These p and q are exact in binary, and halve the rounding error of the textbook's 1 and 2.
struct SameSize {
  static constexpr int64_t inputs = 6;
  static constexpr int64_t input_step = 4;
  static constexpr int64_t points = 6;
  static constexpr int64_t filter_points = 6;
  static constexpr int64_t outputs = 4;
  static constexpr std::array<int64_t, points> first_outputs = {0, 0, 0, 0, 0, 3};

  static constexpr float p = 0.625F;
  static constexpr float q = 1.5F;
  static constexpr float p2 = p * p;
  static constexpr float q2 = q * q;
  // One over the product of a point's distances to the other finite points.
  static constexpr float scale_0 = 1 / (p2 * q2);
  static constexpr float scale_p = 1 / (2 * p2 * (p2 - q2));
  static constexpr float scale_q = 1 / (2 * q2 * (q2 - p2));

  static Line<6> times_b_transposed(const Line<6>& d) {
    const Vec even_p = fma(-q2, d[2], d[4]);
    const Vec odd_p = fma(-q2, d[1], d[3]);
    const Vec even_q = fma(-p2, d[2], d[4]);
    const Vec odd_q = fma(-p2, d[1], d[3]);
    return {fma(-p2, fma(-q2, d[0], d[2]), even_p),
            fma(p, odd_p, even_p),
            fma(-p, odd_p, even_p),
            fma(q, odd_q, even_q),
            fma(-q, odd_q, even_q),
            fma(-p2, odd_p, fma(-q2, d[3], d[5]))};
  }

  static Line<6> times_g(const Line<3>& g) {
    const Vec even_p = fma(scale_p * p2, g[2], scale_p * g[0]);
    const Vec even_q = fma(scale_q * q2, g[2], scale_q * g[0]);
    return {scale_0 * g[0],
            fma(scale_p * p, g[1], even_p),
            fma(-scale_p * p, g[1], even_p),
            fma(scale_q * q, g[1], even_q),
            fma(-scale_q * q, g[1], even_q),
            g[2]};
  }

  static Line<3> times_g_transposed(const Line<6>& u) {
    const Vec sum_p = u[1] + u[2];
    const Vec sum_q = u[3] + u[4];
    return {fma(scale_q, sum_q, fma(scale_p, sum_p, scale_0 * u[0])),
            fma(scale_q * q, u[3] - u[4], scale_p * p * (u[1] - u[2])),
            fma(scale_q * q2, sum_q, fma(scale_p * p2, sum_p, u[5]))};
  }

  static Line<6> times_a(const Line<4>& y) {
    const Vec even_p = fma(p2, y[2], y[0]);
    const Vec odd_p = fma(p2, y[3], y[1]);
    const Vec even_q = fma(q2, y[2], y[0]);
    const Vec odd_q = fma(q2, y[3], y[1]);
    return {y[0],
            fma(p, odd_p, even_p),
            fma(-p, odd_p, even_p),
            fma(q, odd_q, even_q),
            fma(-q, odd_q, even_q),
            y[3]};
  }

  static Line<4> times_a_transposed(const Line<6>& m) {
    const Vec sum_p = m[1] + m[2];
    const Vec sum_q = m[3] + m[4];
    const Vec difference_p = m[1] - m[2];
    const Vec difference_q = m[3] - m[4];
    return {m[0] + sum_p + sum_q, fma(q, difference_q, p * difference_p),
            fma(q2, sum_q, p2 * sum_p), fma(q2 * q, difference_q, fma(p2 * p, difference_p, m[5]))};
  }
};

/// For stride 2. The outer taps only ever meet even pixels, which is F(4, 2), at 0, 1, -1, r and
/// infinity. The middle tap meets the odd pixels, in four plain products.
struct Halving {
  static constexpr int64_t inputs = 9;
  static constexpr int64_t input_step = 8;
  static constexpr int64_t points = 9;
  static constexpr int64_t filter_points = 6;
  static constexpr int64_t outputs = 4;
  static constexpr std::array<int64_t, points> first_outputs = {0, 0, 0, 0, 3, 0, 1, 2, 3};

  static constexpr float r = 0.5F;
  static constexpr float scale_0 = 1 / r;
  static constexpr float scale_plus = 1 / (2 * (1 - r));
  static constexpr float scale_minus = -1 / (2 * (1 + r));
  static constexpr float scale_r = 1 / (r * r * r - r);

  static Line<9> times_b_transposed(const Line<9>& d) {
    const Vec at_r = d[6] - d[2];
    const Vec even = fma(-r, d[4], d[6]);
    const Vec odd = fma(-r, d[2], d[4]);
    return {fma(r, d[0] - d[4], at_r),
            even + odd,
            even - odd,
            at_r,
            fma(-r, at_r, d[8] - d[4]),
            d[1],
            d[3],
            d[5],
            d[7]};
  }

  static Line<6> times_g(const Line<3>& g) {
    return {scale_0 * g[0],
            scale_plus * (g[0] + g[2]),
            scale_minus * (g[0] - g[2]),
            scale_r * fma(r, g[2], g[0]),
            g[2],
            g[1]};
  }

  static Line<3> times_g_transposed(const Line<6>& u) {
    const Vec plus = scale_plus * u[1];
    return {fma(scale_r, u[3], fma(scale_minus, u[2], fma(scale_0, u[0], plus))), u[5],
            fma(scale_r * r, u[3], fma(-scale_minus, u[2], plus + u[4]))};
  }

  static Line<9> times_a(const Line<4>& y) {
    const Vec even = y[0] + y[2];
    const Vec odd = y[1] + y[3];
    const Vec at_r = fma(r, fma(r, fma(r, y[3], y[2]), y[1]), y[0]);
    return {y[0], even + odd, even - odd, at_r, y[3], y[0], y[1], y[2], y[3]};
  }

  /// What the outer taps add to each output.
  static Line<4> interpolate(const Line<9>& m) {
    const Vec sum = m[1] + m[2];
    const Vec difference = m[1] - m[2];
    return {m[0] + sum + m[3], fma(r, m[3], difference), fma(r * r, m[3], sum),
            fma(r * r * r, m[3], difference + m[4])};
  }

  static Line<4> times_a_transposed(const Line<9>& m) {
    const Line<4> outer = interpolate(m);
    return {outer[0] + m[5], outer[1] + m[6], outer[2] + m[7], outer[3] + m[8]};
  }
};

/// The way back from Halving with a padding of 1: the middle tap and the outer ones take turns.
struct Doubling {
  static constexpr int64_t inputs = 5;
  static constexpr int64_t input_step = 4;
  static constexpr int64_t points = 9;
  static constexpr int64_t filter_points = 6;
  static constexpr int64_t outputs = 8;
  static constexpr std::array<int64_t, points> first_outputs = {1, 1, 1, 1, 7, 0, 2, 4, 6};

  static Line<9> times_b_transposed(const Line<5>& d) {
    return Halving::times_b_transposed({d[0], d[0], d[1], d[1], d[2], d[2], d[3], d[3], d[4]});
  }

  static Line<8> times_a_transposed(const Line<9>& m) {
    const Line<4> outer = Halving::interpolate(m);
    return {m[5], outer[0], m[6], outer[1], m[7], outer[2], m[8], outer[3]};
  }
};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
