#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "lockstep/internal/cuda/runtime.h"

namespace lockstep::cuda {

constexpr int block_threads = 256;

constexpr int64_t divide_up(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

struct Grid {
  dim3 blocks;
  dim3 threads;
};

/// At least `count` threads in a line.
inline Grid line_of(int64_t count) {
  return {dim3(static_cast<unsigned>(divide_up(count, block_threads))), dim3(block_threads)};
}

/// This thread's place in such a line.
__device__ inline int64_t thread_number() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

template <typename... Parameters, typename... Arguments>
void launch(const Stream& stream, const Grid& grid, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = grid.threads;
  config.stream = stream.use();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace lockstep::cuda
