#include "lockstep/internal/check.h"

#include "cuda/cuda_backend.h"

namespace lockstep::cuda {

void CudaBackend::gather(Tensor&, const internal::Gather&) {
  internal::fail("not implemented");
}

void CudaBackend::scatter_add(Tensor&, const internal::ScatterAdd&) {
  internal::fail("not implemented");
}

}  // namespace lockstep::cuda
