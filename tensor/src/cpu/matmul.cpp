#include <algorithm>
#include <vector>

#include "cpu/cpu_backend.h"
#include "cpu/gemm_operands.h"
#include "cpu/parallel.h"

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

/// Nothing unless its rows are dense.
Span span_of_block(const Matrix& matrix, Range rows, Range columns) {
  if (matrix.column_step != 1 || rows.size() == 0 || columns.size() == 0) return {};
  return span_of({matrix.at(rows.begin, columns.begin), matrix.row_step}, rows.size(),
                 columns.size());
}

/// Packs the panel of b that each task needs. With many rows it packs all of b once instead.
void multiply(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  constexpr int64_t most_packed_floats = 1 << 20;
  const bool is_tall = out.size(0) == 1 && out.size(1) >= 4 * block_rows &&
                       b.size(1) * round_up(b.size(2), panel_width) <= most_packed_floats;
  const Pieces row_blocks = even_pieces(out.size(1), is_tall ? block_rows / 2 : block_rows);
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

  Tensor all_panels =
      Tensor::empty({is_tall ? panels.count() * depths.count() : 0, panel_layout.floats});
  auto* packed = all_panels.mutable_data<float>();
  parallel_for(all_panels.size(0), [&](int64_t i) {
    pack(panel_layout.at(packed + i * panel_layout.floats), Matrix(b, 0),
         depths[i % depths.count()], panels[i / depths.count()]);
  });

  parallel_for(out.size(0) * tasks_per_matrix, [&](int64_t task) {
    const int64_t index = task / tasks_per_matrix;
    const int64_t across = task % panels.count();
    const Range rows = row_blocks[task % tasks_per_matrix / panels.count()];
    const Range columns = panels[across];
    const Matrix left(a, index);
    float* corner = results + (index * out.size(1) + rows.begin) * out.size(2) + columns.begin;
    for (int64_t block = 0; block < depths.count(); ++block) {
      const Strips<float> panel =
          panel_layout.at(is_tall ? packed + (across * depths.count() + block) * panel_layout.floats
                                  : scratch.get());
      if (!is_tall) pack(panel, Matrix(b, index), depths[block], columns);
      const Span next_rows = span_of_block(left, following(rows, row_blocks.whole), depths[block]);
      const Span next_results =
          span_of({corner + columns.size(), out.size(2)}, block == 0 ? rows.size() : 0,
                  following(columns, panels.whole).size());
      kernels().gemm(
          {.c = {corner, out_rows.data()},
           .a = {left.at(rows.begin, depths[block].begin), a_rows.data(), a_columns.data()},
           .b = panel.readable(),
           .rows = rows.size(),
           .columns = columns.size(),
           .depth = depths[block].size(),
           .accumulate = block > 0,
           .bias = block == 0 && bias.defined() ? &shifts[columns.begin] : nullptr,
           .needed_soon = {is_tall ? part_of(next_rows, across, panels.count()) : Span(),
                           is_tall ? next_results : Span()}});
    }
  });
}

/// For a transposed `a` with many terms, as in the gradient of a linear layer's weight. In place,
/// each term would be in another cache line, so it packs both operands.
void multiply_deep(Tensor& out, const Tensor& a, const Tensor& b) {
  const Matrix left(a.transpose(1, 2), 0);
  const Matrix right(b, 0);
  const Pieces row_blocks = balanced_pieces(out.size(1), block_rows, max_lanes);
  const Pieces panels(out.size(2),
                      round_up(even_pieces(out.size(2), block_rows).piece_size, max_lanes));
  const Pieces depths = even_pieces(a.size(2), terms_per_partial_sum);
  const StripLayout layout(depths.piece_size, block_rows);
  const Offsets out_rows = multiples_of(out.size(2), row_blocks.piece_size);
  const Offsets a_rows = layout.column_offsets(row_blocks.piece_size);
  const Offsets a_columns = multiples_of(max_lanes, depths.piece_size);
  auto* results = out.mutable_data<float>();
  ThreadScratch scratch(2 * layout.floats);

  parallel_for(row_blocks.count() * panels.count(), [&](int64_t task) {
    const Range outputs = row_blocks[task / panels.count()];
    const Range columns = panels[task % panels.count()];
    const Strips<float> left_panel = layout.at(scratch.get());
    const Strips<float> right_panel = layout.at(scratch.get() + layout.floats);
    for (int64_t block = 0; block < depths.count(); ++block) {
      const Range next_terms = following(depths[block], depths.whole);
      pack(left_panel, left, depths[block], outputs);
      pack(right_panel, right, depths[block], columns);
      kernels().gemm({.c = {results + outputs.begin * out.size(2) + columns.begin, out_rows.data()},
                      .a = {left_panel.first, a_rows.data(), a_columns.data()},
                      .b = right_panel.readable(),
                      .rows = outputs.size(),
                      .columns = columns.size(),
                      .depth = depths[block].size(),
                      .accumulate = block > 0,
                      .needed_soon = {span_of_block(left, next_terms, outputs),
                                      span_of_block(right, next_terms, columns)}});
    }
  });
}

}  // namespace

void CpuBackend::matmul(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  // Matrices that share their right operand are one tall matrix.
  const bool is_one_product = b.size(0) == 1 || b.strides()[0] == 0;
  const Tensor left = is_one_product ? widened(a).reshape({1, -1, a.size(2)}) : widened(a);
  const Tensor right = widened(is_one_product ? b.slice(0, 0, 1) : b);
  const bool is_deep = is_one_product && left.size(1) > 1 && left.strides()[1] == 1 &&
                       left.size(2) > terms_per_partial_sum && !bias.defined();
  compute_as(DType::float32, out, [&](Tensor& whole) {
    Tensor result = whole.reshape({left.size(0), left.size(1), out.size(2)});
    is_deep ? multiply_deep(result, left, right) : multiply(result, left, right, widened(bias));
  });
}

}  // namespace lockstep::cpu
