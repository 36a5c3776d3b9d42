#include "kernels.h"

#include <array>

namespace lockstep::stand_in {
namespace {

struct alignas(16) FourFloats {
  std::array<float, 4> values;
};

__device__ __forceinline__ unsigned thread_number() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0U, value, step);
  return value;
}

}  // namespace

__global__ void fill(float* out, float value) {
  out[thread_number()] = value;
}

__global__ void copy_each(const float* in, float* out) {
  out[thread_number()] = in[thread_number()];
}

__global__ void copy_four(const float* in, float* out) {
  *reinterpret_cast<FourFloats*>(out) = *reinterpret_cast<const FourFloats*>(in);
}

__global__ void descend(float* weight, const float* gradient, const float* rate) {
  weight[thread_number()] -= *rate * gradient[thread_number()];
}

__global__ void fill_target(Target target) {
  target.out[thread_number()] = target.value;
}

__global__ void read_neighbour(float* out, int distance, bool with_barrier) {
  __shared__ std::array<float, 64> numbers;
  const int own = static_cast<int>(threadIdx.x);
  numbers[own] = -1;
  __syncthreads();
  numbers[own] = static_cast<float>(own);
  if (with_barrier) __syncthreads();
  const int other = own + distance;
  out[own] = numbers[other >= 0 && other < 64 ? other : own];
}

__global__ __launch_bounds__(256) void sum_rows(const float* in, float* out) {
  __shared__ std::array<float, 8> partial;
  const unsigned row = blockIdx.y * gridDim.x + blockIdx.x;
  const float sum = warp_sum(in[row * 256 + threadIdx.y * 32 + threadIdx.x]);
  if (threadIdx.x == 0) partial[threadIdx.y] = sum;
  __syncthreads();
  if (threadIdx.y != 0) return;
  const float total = warp_sum(threadIdx.x < 8 ? partial[threadIdx.x] : 0);
  if (threadIdx.x == 0) out[row] = total;
}

__global__ void split_barrier() {
  if (threadIdx.x == 0) return __syncthreads();
  __syncthreads();
}

__global__ void shuffle_against_barrier() {
  if (threadIdx.x != 0) warp_sum(1);
  __syncthreads();
}

}  // namespace lockstep::stand_in
