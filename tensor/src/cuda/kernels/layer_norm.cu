#include "cuda/cuda_backend.h"
#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/columns.cuh"

namespace lockstep::cuda {
namespace {

constexpr int threads_per_row = 32;

/// A warp takes one row, and its threads share out the columns.
Grid warp_for_each(int64_t rows) {
  constexpr int rows_per_block = block_threads / threads_per_row;
  return {dim3(static_cast<unsigned>(divide_up(rows, rows_per_block))),
          dim3(threads_per_row, rows_per_block)};
}

__device__ int64_t row_of_warp() {
  return int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
}

/// Every thread of the warp gets the same bits.
__device__ float row_mean(float own_sum, int64_t width) {
  for (int step = threads_per_row / 2; step > 0; step /= 2)
    own_sum += __shfl_xor_sync(~0U, own_sum, step);
  return own_sum / static_cast<float>(width);
}

struct LayerNormInput {
  __device__ float at(int64_t row, int64_t column) const {
    return values.read<float>(row * width + column);
  }

  AnyArray values;
  const float* weight;
  int64_t rows;
  int64_t width;
};

__global__ void normalize_each_row(AnyArray out, float* moments, LayerNormInput x,
                                   const float* bias, float epsilon) {
  const int64_t row = row_of_warp();
  if (row >= x.rows) return;
  float sum = 0;
  for (int64_t c = threadIdx.x; c < x.width; c += threads_per_row) sum += x.at(row, c);
  const float mean = row_mean(sum, x.width);

  float squares = 0;
  for (int64_t c = threadIdx.x; c < x.width; c += threads_per_row) {
    const float deviation = x.at(row, c) - mean;
    squares += deviation * deviation;
  }
  const float inverse_deviation = 1 / sqrtf(row_mean(squares, x.width) + epsilon);

  for (int64_t c = threadIdx.x; c < x.width; c += threads_per_row)
    out.write(row * x.width + c, (x.at(row, c) - mean) * inverse_deviation * x.weight[c] + bias[c]);
  if (threadIdx.x != 0) return;
  moments[2 * row] = mean;
  moments[2 * row + 1] = inverse_deviation;
}

struct LayerNormGradInput {
  __device__ float normalized(int64_t row, int64_t column) const {
    return (x.at(row, column) - moments[2 * row]) * moments[2 * row + 1];
  }
  __device__ float grad(int64_t row, int64_t column) const {
    return grads.read<float>(row * x.width + column);
  }

  LayerNormInput x;
  AnyArray grads;
  const float* moments;
};

__global__ void layer_norm_input_grads(AnyArray out, LayerNormGradInput job) {
  const int64_t row = row_of_warp();
  const int64_t width = job.x.width;
  if (row >= job.x.rows) return;
  float grads = 0;
  float products = 0;
  for (int64_t c = threadIdx.x; c < width; c += threads_per_row) {
    const float scaled = job.grad(row, c) * job.x.weight[c];
    grads += scaled;
    products += scaled * job.normalized(row, c);
  }
  const float shift = row_mean(grads, width);
  const float slope = row_mean(products, width);
  for (int64_t c = threadIdx.x; c < width; c += threads_per_row) {
    const float centered = job.grad(row, c) * job.x.weight[c] - shift;
    out.write(row * width + c,
              (centered - slope * job.normalized(row, c)) * job.moments[2 * row + 1]);
  }
}

struct AffineGrads {
  __device__ void add(const AffineGrads& other) {
    weight += other.weight;
    bias += other.bias;
  }

  float weight;
  float bias;
};

/// Writes [2, blocks in y, columns].
__global__ void layer_norm_affine_grads(float* parts, LayerNormGradInput job) {
  const int64_t column = thread_number();
  const int64_t width = job.x.width;
  AffineGrads sums{};
  for (int64_t row = first_row(); row < job.x.rows && column < width; row += row_step()) {
    const float grad = job.grad(row, column);
    sums.add({grad * job.normalized(row, column), grad});
  }
  sums = join_in_block(sums);
  if (threadIdx.y != 0 || column >= width) return;
  parts[blockIdx.y * width + column] = sums.weight;
  parts[(gridDim.y + blockIdx.y) * width + column] = sums.bias;
}

LayerNormInput layer_norm_input(const Tensor& input, const Tensor& weight) {
  return {input, address_of<float>(weight), input.size(0), input.size(1)};
}

}  // namespace

void CudaBackend::layer_norm(internal::LayerNormalized& out,
                             const internal::LayerNormForward& pass) {
  launch(stream_, warp_for_each(pass.input.size(0)), normalize_each_row,
         AnyArray::to_write(out.values), mutable_address_of<float>(out.moments),
         layer_norm_input(pass.input, pass.weight), address_of<float>(pass.bias),
         static_cast<float>(pass.epsilon));
}

void CudaBackend::layer_norm_backward(internal::LayerNormGrads& out,
                                      const internal::LayerNormBackward& pass) {
  const LayerNormGradInput job{layer_norm_input(pass.input, pass.weight), pass.grad,
                               address_of<float>(pass.moments)};
  launch(stream_, warp_for_each(job.x.rows), layer_norm_input_grads, AnyArray::to_write(out.input),
         job);

  const Grid grid = grid_over(job.x.rows, job.x.width, {.blocks_in_y = 128});
  Tensor parts = Tensor::empty({2, grid.blocks.y, job.x.width}, {.device = pass.input.device()});
  launch(stream_, grid, layer_norm_affine_grads, mutable_address_of<float>(parts), job);
  reduce(out.weight_and_bias, ReduceOp::sum, parts);
}

}  // namespace lockstep::cuda
