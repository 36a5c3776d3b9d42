#include <algorithm>

#include "cpu/cpu_backend.h"
#include "cpu/gemm_operands.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t block_rows = 192;

/// One matrix of a batch.
struct Matrix {
  Matrix(const Tensor& batch, int64_t index)
      : first(batch.data<float>() + index * batch.strides()[0]),
        row_step(batch.strides()[1]),
        column_step(batch.strides()[2]) {}

  const float* at(int64_t row, int64_t column) const {
    return first + row * row_step + column * column_step;
  }

  const float* first;
  int64_t row_step;
  int64_t column_step;
};

/// Copies a block into the padded strips that the product reads.
void pack(Strips<float> panel, const Matrix& matrix, Range rows, Range columns) {
  const float* corner = matrix.at(rows.begin, columns.begin);
  if (matrix.column_step == 1) {
    kernels().pad_rows(panel, {corner, matrix.row_step}, rows.size(), columns.size());
    return;
  }
  if (const int64_t rest = columns.size() % max_lanes; rest > 0) {
    std::fill_n(panel.at(0, columns.size() - rest), rows.size() * max_lanes, 0.0F);
  }
  if (matrix.row_step == 1) {
    kernels().transpose(panel, {corner, matrix.column_step}, columns.size(), rows.size());
    return;
  }
  for (int64_t row = 0; row < rows.size(); ++row) {
    for (int64_t i = 0; i < columns.size(); ++i) {
      *panel.at(row, i) = corner[row * matrix.row_step + i * matrix.column_step];
    }
  }
}

void multiply(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  const Pieces row_blocks = even_pieces(out.size(1), block_rows);
  const Pieces panels(out.size(2), panel_width);
  const Pieces depths = even_pieces(a.size(2), terms_per_partial_sum);
  const int64_t tasks_per_matrix = row_blocks.count() * panels.count();
  const Offsets out_rows = multiples_of(out.size(2), row_blocks.piece_size);
  const Offsets a_rows = multiples_of(a.strides()[1], row_blocks.piece_size);
  const Offsets a_columns = multiples_of(a.strides()[2], depths.piece_size);
  const std::vector<float> shifts = padded_bias(bias);
  auto* results = out.mutable_data<float>();
  const StripLayout panel_layout(depths.piece_size, panel_width);
  ThreadScratch scratch(panel_layout.floats);

  parallel_for(out.size(0) * tasks_per_matrix, [&](int64_t task) {
    const int64_t index = task / tasks_per_matrix;
    const Range rows = row_blocks[task % tasks_per_matrix / panels.count()];
    const Range columns = panels[task % panels.count()];
    float* corner = results + (index * out.size(1) + rows.begin) * out.size(2) + columns.begin;
    const Strips<float> panel = panel_layout.at(scratch.get());
    for (int64_t block = 0; block < depths.count(); ++block) {
      pack(panel, Matrix(b, index), depths[block], columns);
      kernels().gemm({.c = {corner, out_rows.data()},
                      .a = {Matrix(a, index).at(rows.begin, depths[block].begin), a_rows.data(),
                            a_columns.data()},
                      .b = panel.readable(),
                      .rows = rows.size(),
                      .columns = columns.size(),
                      .depth = depths[block].size(),
                      .accumulate = block > 0,
                      .bias = block == 0 && bias.defined() ? &shifts[columns.begin] : nullptr});
    }
  });
}

}  // namespace

void CpuBackend::matmul(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  compute_as(DType::float32, out, [&](Tensor& result) {
    if (b.strides()[0] != 0) return multiply(result, widened(a), widened(b), widened(bias));
    // All share one right-hand matrix, which is packed less often for one tall product.
    Tensor rows = result.reshape({1, -1, out.size(2)});
    multiply(rows, widened(a).reshape({1, -1, a.size(2)}), widened(b.slice(0, 0, 1)),
             widened(bias));
  });
}

}  // namespace lockstep::cpu
