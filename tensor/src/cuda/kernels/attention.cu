#include "lockstep/internal/check.h"

#include "cuda/cuda_backend.h"

namespace lockstep::cuda {

void CudaBackend::attention(internal::Attended&, const internal::AttentionForward&) {
  internal::fail("not implemented");
}

}  // namespace lockstep::cuda
