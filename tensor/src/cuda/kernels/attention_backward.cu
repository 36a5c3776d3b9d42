#include "lockstep/internal/check.h"

#include "cuda/cuda_backend.h"

namespace lockstep::cuda {

void CudaBackend::attention_backward(internal::AttentionGrads&,
                                     const internal::AttentionBackward&) {
  internal::fail("not implemented");
}

}  // namespace lockstep::cuda
