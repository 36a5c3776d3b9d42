#include <algorithm>
#include <array>
#include <vector>

#include "lockstep/internal/strassen.h"
#include "lockstep/tensor/cpu.h"

#include "cpu/cpu_backend.h"
#include "cpu/gemm_operands.h"
#include "cpu/parallel.h"
#include "cpu/simd/attention.h"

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

Span span_of(Rows<const float> corner, int64_t rows, int64_t columns) {
  if (columns == corner.step) return {corner.first, rows * columns};
  return {corner.first, columns, rows, corner.step};
}

/// Nothing unless its rows are dense.
Span span_of(const Matrix& matrix, Range rows, Range columns) {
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
      const Span next_rows = span_of(left, following(rows, row_blocks.whole), depths[block]);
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
                      .needed_soon = {span_of(left, next_terms, outputs),
                                      span_of(right, next_terms, columns)}});
    }
  });
}

using strassen::block_depth;
using strassen::block_side;
using strassen::packed_floats;

/// A contiguous matrix, in the blocks of a Strassen product.
struct StrassenOperand {
  explicit StrassenOperand(const Tensor& matrix)
      : tensor(matrix.contiguous()), first(tensor.data<float>()), width(matrix.size(1)) {}

  Rows<const float> from(int64_t row, int64_t column) const {
    return {first + row * width + column, width};
  }

  Tensor tensor;
  const float* first;
  int64_t width;
};

/// All blocks of `b`, in reading order.
Tensor pack_for_strassen(const Tensor& b) {
  const Pieces depths(b.size(0), block_depth);
  const int64_t across = b.size(1) / block_side;
  const bool is_transposed = !b.is_contiguous();
  const StrassenOperand source(is_transposed ? b.transpose(0, 1) : b);
  Tensor packed = Tensor::empty({depths.count() * across, packed_floats});
  auto* blocks = packed.mutable_data<float>();
  ThreadScratch scratch(block_depth * block_side);
  parallel_for(packed.size(0), [&](int64_t index) {
    const Range terms = depths[index / across];
    const int64_t column = index % across * block_side;
    if (is_transposed) {
      kernels().transpose({scratch.get(), block_side}, source.from(column, terms.begin), block_side,
                          terms.size());
    }
    const Rows<const float> block = is_transposed ? Rows<const float>{scratch.get(), block_side}
                                                  : source.from(terms.begin, column);
    kernels().attention->strassen.pack_right(blocks + index * packed_floats, block, terms.size());
  });
  return packed;
}

/// The part of a weight's gradient that some rows of the operands give.
class StrassenWeightGrad {
 public:
  StrassenWeightGrad(const Tensor& grad, const Tensor& input)
      : grad_(grad),
        input_(input),
        across_(input.size(1) / block_side),
        scratch_((across_ + 1) * packed_floats) {}

  /// `outputs` are rows of the weight.
  void compute(float* weight, double* bias, Range outputs, Range rows) {
    static constexpr std::array<float, block_side> zeros{};
    const strassen::Kernels& steps = kernels().attention->strassen;
    float* const left = scratch_.get();
    float* const rights = left + packed_floats;
    const int64_t blocks = outputs.size() / block_side * across_;
    const Pieces depths = even_pieces(rows, block_depth);
    const auto block_at = [&](int64_t step) {
      return Block{depths[step / blocks], outputs.begin + step % blocks / across_ * block_side,
                   step % across_};
    };
    const auto target = [&](const Block& block) {
      return weight + block.top * input_.width + block.across * block_side;
    };
    const int64_t count = depths.count() * blocks;
    for (int64_t step = 0; step < count; ++step) {
      const Block block = block_at(step);
      const int64_t depth = block.terms.size();
      float* const right = rights + block.across * packed_floats;
      if (block.across == 0) {
        steps.pack_left_by_terms(left, grads_of(block), depth);
        kernels().add_rows(bias + block.top, grads_of(block), depth, block_side);
      }
      if (block.top == outputs.begin) steps.pack_right(right, inputs_of(block), depth);

      const Block next = block_at(std::min(step + 1, count - 1));
      const int64_t next_depth = next.terms.size();
      steps.multiply(
          {.c = {target(block), input_.width},
           .left = left,
           .right = right,
           .is_left_by_terms = true,
           .rows = block_side,
           .depth = depth,
           .accumulate = step >= blocks,
           .bias = zeros.data(),
           .needed_soon = {
               Span{rights + next.across * packed_floats, packed_floats},
               span_of(grads_of(next), next.across == 0 ? next_depth : 0, block_side),
               span_of(inputs_of(next), next.top == outputs.begin ? next_depth : 0, block_side),
               span_of({target(next), input_.width}, block_side, block_side)}});
    }
  }

 private:
  struct Block {
    Range terms;
    int64_t top;
    int64_t across;
  };

  Rows<const float> grads_of(const Block& block) const {
    return grad_.from(block.terms.begin, block.top);
  }
  Rows<const float> inputs_of(const Block& block) const {
    return input_.from(block.terms.begin, block.across * block_side);
  }

  StrassenOperand grad_;
  StrassenOperand input_;
  int64_t across_;
  ThreadScratch scratch_;
};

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

namespace lockstep::internal {

bool suits_strassen(const Tensor& input, const Tensor& weight) {
  const auto is_cpu_matrix = [](const Tensor& x) {
    return x.ndim() == 2 && x.dtype() == DType::float32 && x.device() == Device::cpu();
  };
  return is_cpu_matrix(input) && is_cpu_matrix(weight) && input.size(1) == weight.size(1) &&
         input.size(0) >= cpu::block_depth && weight.numel() > 0 &&
         weight.size(0) % cpu::block_side == 0 && weight.size(1) % cpu::block_side == 0;
}

Tensor strassen_matmul(const Tensor& a, const Tensor& b, const Tensor& bias) {
  using namespace cpu;
  const strassen::Kernels& steps = kernels().attention->strassen;
  const int64_t width = b.size(1);
  const int64_t across = width / block_side;
  const StrassenOperand source(a);
  const Tensor packed = pack_for_strassen(b);
  const auto* rights = packed.data<float>();
  const int64_t blocks = packed.size(0);
  std::vector<float> shifts = padded_bias(bias);
  shifts.resize(width);
  Tensor out = Tensor::empty({a.size(0), width});
  auto* results = out.mutable_data<float>();
  const Pieces row_blocks(a.size(0), block_side);
  const Pieces depths(a.size(1), block_depth);
  ThreadScratch scratch(packed_floats);

  parallel_for(row_blocks, [&](Range rows) {
    float* const left = scratch.get();
    const Range next_rows = following(rows, row_blocks.whole);
    for (int64_t block = 0; block < blocks; ++block) {
      const Range terms = depths[block / across];
      const int64_t column = block % across * block_side;
      if (column == 0) {
        steps.pack_left_by_rows(left, source.from(rows.begin, terms.begin), rows.size(),
                                terms.size());
      }
      // The blocks that come next, of the left operand and of the result.
      const Range soon_terms = depths[(block / across + 1) % depths.count()];
      const Range soon_rows = soon_terms.begin > 0 ? rows : next_rows;
      const Span soon_left = span_of(source.from(soon_rows.begin, soon_terms.begin),
                                     soon_rows.size(), soon_terms.size());
      const Range soon_results = block + 1 < blocks ? rows : next_rows;
      steps.multiply(
          {.c = {results + rows.begin * width + column, width},
           .left = left,
           .right = rights + block * packed_floats,
           .is_left_by_terms = false,
           .rows = rows.size(),
           .depth = terms.size(),
           .accumulate = terms.begin > 0,
           .bias = &shifts[column],
           .needed_soon = {
               Span{rights + (block + 1) % blocks * packed_floats, packed_floats},
               part_of(soon_left, block % across, across),
               span_of(
                   {results + soon_results.begin * width + (column + block_side) % width, width},
                   soon_results.size(), block_side)}});
    }
  });
  return out;
}

LinearGrads strassen_linear_grads(const Tensor& grad, const Tensor& input) {
  using namespace cpu;
  constexpr int64_t most_chunks = 8;  // Changing it changes bits.
  const int64_t outputs = grad.size(1);
  const Pieces chunks =
      even_pieces(grad.size(0), std::max(divide_up(grad.size(0), most_chunks), 2 * block_depth));
  const Pieces shares(
      outputs, round_up(divide_up(outputs, divide_up(threads(), chunks.count())), block_side));
  LinearGrads grads{Tensor::empty({outputs, input.size(1)}), Tensor::empty({outputs})};
  const PartialSums weights(grads.weight, chunks.count());
  std::vector<double> biases(chunks.count() * outputs);
  StrassenWeightGrad product(grad, input);
  parallel_for(chunks.count() * shares.count(), [&](int64_t task) {
    const int64_t chunk = task / shares.count();
    product.compute(weights[chunk], &biases[chunk * outputs], shares[task % shares.count()],
                    chunks[chunk]);
  });
  weights.add_up();
  for (int64_t i = outputs; i < std::ssize(biases); ++i) biases[i % outputs] += biases[i];
  std::copy_n(biases.begin(), outputs, grads.bias.mutable_data<float>());
  return grads;
}

}  // namespace lockstep::internal
