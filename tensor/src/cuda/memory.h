#pragma once

#include "lockstep/internal/cuda/runtime.h"

#include "allocator.h"

namespace lockstep::cuda {

internal::SystemMemory device_memory(const Stream& stream);

/// Host memory that a GPU can reach while the host goes on.
internal::SystemMemory pinned_memory(const Stream& stream);

/// Kernels and libraries read 16 bytes at a time.
inline bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(address_of(tensor)) % 16 == 0;
}

/// A dense tensor, copied if it is a view that starts between two such reads.
inline Tensor aligned(const Tensor& tensor) {
  return is_aligned(tensor) ? tensor : tensor.clone();
}

}  // namespace lockstep::cuda
