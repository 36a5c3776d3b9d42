#include "cuda/cuda_backend.h"
#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/columns.cuh"

namespace lockstep::cuda {
namespace {

template <typename Number>
struct Total {
  using Value = Number;

  __device__ static Total of(Value value, int64_t /*row*/, ReduceOp op) {
    const auto term = static_cast<Wrapping<Value>>(value);
    return {op == ReduceOp::sum_of_squares ? term * term : term};
  }
  __device__ void add(const Total& other) { sum += other.sum; }
  __device__ void write(AnyArray out, int64_t index, ReduceOp /*op*/) const {
    out.write(index, static_cast<Value>(sum));
  }

  Wrapping<Value> sum;
};

/// The first row that holds the best value. NaN beats everything.
template <typename Number>
struct Best {
  using Value = Number;

  __device__ static Best of(Value value, int64_t row, ReduceOp op) {
    return {value, row, op == ReduceOp::min, true};
  }
  __device__ bool beats(const Best& other) const {
    if (is_nan(value) != is_nan(other.value)) return is_nan(value);
    if (is_nan(value) || value == other.value) return row < other.row;
    return (value < other.value) == wants_least;
  }
  __device__ void add(const Best& other) {
    if (!exists || (other.exists && other.beats(*this))) *this = other;
  }
  __device__ void write(AnyArray out, int64_t index, ReduceOp op) const {
    if (op == ReduceOp::argmax) return out.write(index, row);
    out.write(index, value);
  }

  Value value;
  int64_t row;
  bool wants_least;
  bool exists;
};

/// Reduces [outer, rows, columns] to [outer, blocks in y, columns].
template <typename Part>
__global__ void reduce_rows(AnyArray out, AnyArray x, int64_t rows, int64_t columns, ReduceOp op) {
  const int64_t blocks_across = divide_up(columns, blockDim.x);
  const int64_t outer = blockIdx.x / blocks_across;
  const int64_t column = blockIdx.x % blocks_across * blockDim.x + threadIdx.x;
  Part part{};
  for (int64_t row = first_row(); row < rows && column < columns; row += row_step()) {
    part.add(
        Part::of(x.read<typename Part::Value>((outer * rows + row) * columns + column), row, op));
  }
  part = join_in_block(part);
  if (threadIdx.y == 0 && column < columns)
    part.write(out, (outer * gridDim.y + blockIdx.y) * columns + column, op);
}

auto kernel_for(ReduceOp op, DType dtype) {
  const bool adds = op == ReduceOp::sum || op == ReduceOp::sum_of_squares;
  if (is_floating(dtype)) return adds ? &reduce_rows<Total<float>> : &reduce_rows<Best<float>>;
  return adds ? &reduce_rows<Total<int64_t>> : &reduce_rows<Best<int64_t>>;
}

void reduce_once(const Stream& stream, Grid grid, Tensor& out, ReduceOp op, const Tensor& x) {
  grid.blocks.x *= static_cast<unsigned>(x.size(0));
  launch(stream, grid, kernel_for(op, x.dtype()), AnyArray::to_write(out), AnyArray(x), x.size(1),
         x.size(2), op);
}

}  // namespace

void CudaBackend::reduce(Tensor& out, ReduceOp op, const Tensor& x) {
  // A second stage would not know the rows that the first one's values came from.
  const int64_t part_limit = op == ReduceOp::argmax ? 1 : 512;
  const Grid grid =
      grid_over(x.size(1), x.size(2), {.rows_per_thread = 16, .blocks_in_y = part_limit});
  if (grid.blocks.y == 1) return reduce_once(stream_, grid, out, op, x);

  const DType wide = is_floating(x.dtype()) ? DType::float32 : DType::int64;
  Tensor parts = Tensor::empty({x.size(0), grid.blocks.y, x.size(2)}, {wide, x.device()});
  reduce_once(stream_, grid, parts, op, x);
  reduce_once(stream_, grid_over(parts.size(1), parts.size(2), {.columns_per_block = 8}), out,
              op == ReduceOp::sum_of_squares ? ReduceOp::sum : op, parts);
}

}  // namespace lockstep::cuda
