#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

namespace lockstep::stand_in {

struct GpuModel {
  int architecture;
  int multiprocessors;
  int opt_in_shared_bytes;
};

const GpuModel& model_of(int gpu);
size_t memory_bytes_per_gpu();

/// The calling thread's GPU, which is 0 until it calls cudaSetDevice.
int current_gpu();

/// Does what the first use of the runtime does: fails if there is no driver or no GPU, and
/// otherwise makes a context on the current one.
cudaError_t start_context();

/// Returns `error`, and keeps it for cudaGetLastError unless it is a success.
cudaError_t remember(cudaError_t error);

}  // namespace lockstep::stand_in
