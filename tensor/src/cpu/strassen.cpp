#include "lockstep/internal/strassen.h"

#include <algorithm>
#include <array>
#include <vector>

#include "lockstep/tensor/cpu.h"

#include "cpu/gemm_operands.h"
#include "cpu/parallel.h"
#include "cpu/simd/strassen.h"

namespace lockstep::cpu {
namespace {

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
    kernels().strassen_steps->pack_right(blocks + index * packed_floats, block, terms.size());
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
    const strassen::Kernels& steps = *kernels().strassen_steps;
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
  const strassen::Kernels& steps = *kernels().strassen_steps;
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
