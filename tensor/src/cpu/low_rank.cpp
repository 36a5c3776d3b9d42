#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "gram_schmidt.h"

// Memory bounds these products, so plain loops are as fast as the vector kernels would be. Each
// reads the matrix once, and works on a stretch of it while that is in the nearest cache.
namespace lockstep::cpu {
namespace {

/// Cuts a sum: the terms of a dot product are dealt to this many totals, which are added in turn.
constexpr int64_t dot_totals = 16;
constexpr int64_t columns_in_cache = 1024;

using Quad = float __attribute__((vector_size(4 * sizeof(float))));

/// A row may start anywhere, so it cannot be read through a pointer to a vector.
Quad load_quad(const float* first) {
  Quad quad;
  std::memcpy(&quad, first, sizeof quad);
  return quad;
}

float dot_product(const float* a, const float* b, int64_t count) {
  std::array<Quad, dot_totals / 4> quads{};
  int64_t i = 0;
  for (; i + dot_totals <= count; i += dot_totals) {
    for (int64_t lane = 0; lane < dot_totals; lane += 4)
      quads[lane / 4] += load_quad(a + i + lane) * load_quad(b + i + lane);
  }
  const auto totals = std::bit_cast<std::array<float, dot_totals>>(quads);
  float total = std::accumulate(totals.begin(), totals.end(), 0.0F);
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

void add_multiple(float* __restrict sums, float factor, const float* __restrict terms,
                  int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * terms[i];
}

float scale_or_one(const Tensor& scale) {
  return scale.defined() ? scale.item() : 1;
}

bool is_ruled_out(const Tensor& condition) {
  return condition.defined() && condition.item<uint8_t>() == 0;
}

Pieces rows_by_task(const Tensor& matrix) {
  return {matrix.size(0), elements_per_task / matrix.size(1)};
}

}  // namespace

void CpuBackend::project_rows(Tensor& p, Tensor& matrix, const internal::ErrorFeedback& terms,
                              const Tensor& q) {
  const int64_t rank = q.size(0);
  const int64_t rows = matrix.size(0);
  const int64_t columns = matrix.size(1);
  const float inverse_scale = 1 / scale_or_one(terms.scale);
  const auto* grad = terms.grad.data<float>();
  const auto* error = terms.error.data<float>();
  const auto* right = q.data<float>();
  auto* sums = matrix.mutable_data<float>();
  auto* left = p.mutable_data<float>();
  parallel_for(rows_by_task(matrix), [=](Range own) {
    for (int64_t row = own.begin; row < own.end; ++row) {
      const int64_t first = row * columns;
      for (int64_t i = first; i < first + columns; ++i)
        sums[i] = grad[i] * inverse_scale + error[i];
      for (int64_t k = 0; k < rank; ++k)
        left[k * rows + row] = dot_product(sums + first, right + k * columns, columns);
    }
  });
}

void CpuBackend::project_columns(Tensor& q, const Tensor& matrix, const Tensor& p) {
  const int64_t rank = q.size(0);
  const int64_t rows = matrix.size(0);
  const int64_t columns = matrix.size(1);
  const auto* terms = matrix.data<float>();
  const auto* left = p.data<float>();
  auto* right = q.mutable_data<float>();
  parallel_for(even_pieces(columns, columns_in_cache), [=](Range own) {
    for (int64_t k = 0; k < rank; ++k) std::fill_n(right + k * columns + own.begin, own.size(), 0);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = 0; k < rank; ++k) {
        add_multiple(right + k * columns + own.begin, left[k * rows + row],
                     terms + row * columns + own.begin, own.size());
      }
    }
  });
}

void CpuBackend::orthonormalize(Tensor& out, const internal::Orthonormalization& input) {
  if (is_ruled_out(input.condition)) return;
  const internal::GramSchmidt rows{out.mutable_data<float>(), input.vectors.data<float>(),
                                   data_or_null(input.fallback), out.size(0), out.size(1)};
  rows.run(0, 1, [](double sum) { return sum; });
}

void CpuBackend::low_rank_product(Tensor& out, const internal::LowRankProduct& product) {
  if (is_ruled_out(product.condition)) return;
  const int64_t rank = product.q.size(0);
  const int64_t rows = out.size(0);
  const int64_t columns = out.size(1);
  const float* minuend = data_or_null(product.minuend);
  const float scale = scale_or_one(product.scale) * (minuend != nullptr ? -1.0F : 1.0F);
  const auto* left = product.p.data<float>();
  const auto* right = product.q.data<float>();
  auto* results = out.mutable_data<float>();
  const Pieces stretches = even_pieces(columns, columns_in_cache);
  parallel_for(rows_by_task(out), [=](Range own) {
    for (int64_t row = own.begin; row < own.end; ++row) {
      for (int64_t stretch = 0; stretch < stretches.count(); ++stretch) {
        const Range part = stretches[stretch];
        const int64_t first = row * columns + part.begin;
        if (minuend != nullptr) {
          std::copy_n(minuend + first, part.size(), results + first);
        } else {
          std::fill_n(results + first, part.size(), 0);
        }
        for (int64_t k = 0; k < rank; ++k) {
          add_multiple(results + first, scale * left[k * rows + row],
                       right + k * columns + part.begin, part.size());
        }
      }
    }
  });
}

}  // namespace lockstep::cpu
