#include <array>
#include <cmath>

#include "cpu/simd/declarations.h"
#include "cpu/simd/fma.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

IntVec lane_numbers() {
  IntVec numbers{};
  for (int i = 0; i < lanes; ++i) numbers[i] = i;
  return numbers;
}

/// A sum along a row. The terms are dealt to `max_lanes` totals, which are then added in a tree.
class RowSum {
 public:
  static constexpr int vectors = max_lanes / lanes;

  void add(int64_t vector, Vec terms) { totals_[vector] += terms; }

  [[gnu::always_inline]] float total() const {
    std::array<Vec, vectors> parts = totals_;
#pragma GCC unroll 2
    for (int half = vectors / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) parts[i] += parts[i + half];
    }
    Vec rest = parts[0];
#pragma GCC unroll 4
    for (int half = lanes / 2; half > 0; half /= 2) rest += permute(rest, lane_numbers() ^ half);
    return rest[0];
  }

 private:
  std::array<Vec, vectors> totals_{};
};

/// Covers a row by calls of body(offset, access, add). add(sum, terms) puts terms in their totals.
template <typename Body>
[[gnu::always_inline]] inline void along_row(int64_t width, const Body& body) {
  int64_t start = 0;
  for (; start + max_lanes <= width; start += max_lanes) {
#pragma GCC unroll 4
    for (int64_t vector = 0; vector < RowSum::vectors; ++vector) {
      body(start + vector * lanes, AllLanes(),
           [&](RowSum& sum, Vec terms) { sum.add(vector, terms); });
    }
  }
#pragma GCC unroll 4
  for (int64_t vector = 0; vector < RowSum::vectors; ++vector) {
    const int64_t offset = start + vector * lanes;
    if (offset >= width) break;
    const auto count = static_cast<int32_t>(std::min<int64_t>(width - offset, lanes));
    body(offset, FirstLanes(count),
         [&](RowSum& sum, Vec terms) { sum.add(vector, lane_numbers() < count ? terms : Vec{}); });
  }
}

}  // namespace

void layer_norm(const LayerNormRows& job, Range rows) {
  const auto [out, moments, input, weight, bias, width, epsilon] = job;
  const auto count = static_cast<float>(width);
  // A row's sums wait for each other, so each pass goes through several rows before the next.
  const Pieces groups(rows, 2048 / width);
  for (int64_t group = 0; group < groups.count(); ++group) {
    const auto [begin, end] = groups[group];
    for (int64_t row = begin; row < end; ++row) {
      const float* x = input + row * width;
      RowSum sum;
      along_row(width, [&](int64_t i, auto access, auto add) { add(sum, access.load(x + i)); });
      moments[2 * row] = sum.total() / count;
    }
    for (int64_t row = begin; row < end; ++row) {
      const float* x = input + row * width;
      const float mean = moments[2 * row];
      RowSum squares;
      along_row(width, [&](int64_t i, auto access, auto add) {
        const Vec deviation = access.load(x + i) - mean;
        add(squares, deviation * deviation);
      });
      moments[2 * row + 1] = 1 / std::sqrt(squares.total() / count + epsilon);
    }
    for (int64_t row = begin; row < end; ++row) {
      const float* x = input + row * width;
      float* y = out + row * width;
      const float mean = moments[2 * row];
      const float inverse_deviation = moments[2 * row + 1];
      for_each_vector(width, [&, scale = weight, shift = bias](int64_t i, auto access) {
        const Vec normalized = (access.load(x + i) - mean) * inverse_deviation;
        access.store(y + i, fma(normalized, access.load(scale + i), access.load(shift + i)));
      });
    }
  }
}

void layer_norm_backward(float* grad_sums, const LayerNormGradRows& job, Range rows) {
  const int64_t width = job.width;
  const float* weight = job.weight;
  const auto count = static_cast<float>(width);
  float* weight_grad = grad_sums;
  float* bias_grad = grad_sums + width;
  for_each_vector(2 * width, [&](int64_t i, auto access) { access.store(grad_sums + i, Vec{}); });

  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* x = job.input + row * width;
    const float* grad = job.grad + row * width;
    float* input_grad = job.input_grad + row * width;
    const float mean = job.moments[2 * row];
    const float inverse_deviation = job.moments[2 * row + 1];

    RowSum grads;
    RowSum products;
    along_row(width, [&](int64_t i, auto access, auto add) {
      const Vec g = access.load(grad + i);
      const Vec product = g * ((access.load(x + i) - mean) * inverse_deviation);
      const Vec scale = access.load(weight + i);
      add(grads, g * scale);
      add(products, product * scale);
      access.store(weight_grad + i, access.load(weight_grad + i) + product);
      access.store(bias_grad + i, access.load(bias_grad + i) + g);
    });

    const Vec shift = broadcast(-grads.total() / count);
    const float slope = -products.total() / count * inverse_deviation;
    for_each_vector(width, [&](int64_t i, auto access) {
      const Vec centered = fma(access.load(grad + i), access.load(weight + i), shift);
      access.store(input_grad + i,
                   fma(slope, access.load(x + i) - mean, centered) * inverse_deviation);
    });
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
