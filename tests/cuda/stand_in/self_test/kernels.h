#pragma once

#include <cuda_runtime.h>

namespace lockstep::stand_in {

/// Each thread writes one element. There is no check of bounds.
__global__ void fill(float* out, float value);
__global__ void copy_each(const float* in, float* out);
__global__ void copy_four(const float* in, float* out);
__global__ void descend(float* weight, const float* gradient, const float* rate);

struct Target {
  float* out;
  float value;
};
__global__ void fill_target(Target target);

/// Each of 64 threads writes its number, and then reads that of the thread `distance` on, if any.
__global__ void read_neighbour(float* out, int distance, bool with_barrier);

/// Sums a row of 256 for each block, with shuffles and a barrier. The blocks are 32 x 8.
__global__ void sum_rows(const float* in, float* out);

__global__ void split_barrier();
__global__ void shuffle_against_barrier();

}  // namespace lockstep::stand_in
