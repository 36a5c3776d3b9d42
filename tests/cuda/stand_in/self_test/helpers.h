#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include <cuda_runtime.h>

#include "lockstep/internal/cuda/library.h"

#include "stand_in/control.h"

/// A library's function, found as the backend finds it.
#define FUNCTION_OF(soname, name) \
  reinterpret_cast<decltype(&(name))>(lockstep::cuda::find_function(soname, #name))

namespace lockstep::stand_in {

using Floats = std::vector<float>;

// The tests are small and short-lived, so they free nothing.
cudaStream_t new_stream();
cudaEvent_t record_event(cudaStream_t stream);
float* device_floats(size_t count);
float* pinned_floats(size_t count);
float* upload(const Floats& values, cudaStream_t stream);
Floats download(const float* data, size_t count, cudaStream_t stream);

/// Captures what `calls` queue, in thread-local mode, and instantiates it. Null if either fails.
cudaGraphExec_t captured_graph(cudaStream_t stream, const std::function<void()>& calls);

/// Whether `program` returns true in every drain order.
bool holds_in_every_order(bool (*program)());

template <typename Kernel, typename... Args>
void launch(dim3 grid, dim3 block, cudaStream_t stream, Kernel kernel, Args... arguments) {
  const cudaLaunchConfig_t config = {grid, block, 0, stream, nullptr, 0};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace lockstep::stand_in
