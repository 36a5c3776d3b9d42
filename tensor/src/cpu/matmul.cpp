#include <algorithm>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t block_rows = 192;
constexpr int64_t block_depth = 256;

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

/// Copies a block into rows of `panel_width` floats, padded with zeros.
void pack_panel(float* panel, const Matrix& matrix, Range rows, Range columns) {
  std::fill_n(panel, rows.size() * panel_width, 0.0F);
  if (matrix.row_step == 1) {
    kernels().transpose({panel, panel_width},
                        {matrix.at(rows.begin, columns.begin), matrix.column_step}, columns.size(),
                        rows.size());
    return;
  }
  for (int64_t row = 0; row < rows.size(); ++row) {
    const float* values = matrix.at(rows.begin + row, columns.begin);
    for (int64_t i = 0; i < columns.size(); ++i) {
      panel[row * panel_width + i] = values[i * matrix.column_step];
    }
  }
}

void multiply(Tensor& out, const Tensor& a, const Tensor& b) {
  const Pieces row_blocks(out.size(1), block_rows);
  const Pieces panels(out.size(2), panel_width);
  const Pieces depths(a.size(2), block_depth);
  const int64_t tasks_per_matrix = row_blocks.count() * panels.count();
  auto* results = out.mutable_data<float>();
  ThreadScratch scratch((block_depth + block_rows) * panel_width);

  parallel_for(out.size(0) * tasks_per_matrix, [&](int64_t task) {
    const int64_t index = task / tasks_per_matrix;
    const Range rows = row_blocks[task % tasks_per_matrix / panels.count()];
    const Range columns = panels[task % panels.count()];
    const Matrix left(a, index);
    float* panel = scratch.get();
    float* product = panel + block_depth * panel_width;
    for (int64_t block = 0; block < depths.count(); ++block) {
      pack_panel(panel, Matrix(b, index), depths[block], columns);
      kernels().gemm({.c = {product, panel_width},
                      .a = {left.at(rows.begin, depths[block].begin), left.row_step},
                      .a_depth_step = left.column_step,
                      .b = {panel, panel_width},
                      .rows = rows.size(),
                      .columns = columns.size(),
                      .depth = depths[block].size(),
                      .accumulate = block > 0});
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      std::copy_n(product + (row - rows.begin) * panel_width, columns.size(),
                  results + (index * out.size(1) + row) * out.size(2) + columns.begin);
    }
  });
}

}  // namespace

void CpuBackend::matmul(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  compute_as(DType::float32, out, [&](Tensor& result) {
    multiply(result, widened(a), widened(b));
    if (bias.defined()) result += bias;
  });
}

}  // namespace lockstep::cpu
