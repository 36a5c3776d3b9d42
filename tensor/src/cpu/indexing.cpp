#include "lockstep/internal/check.h"

#include "cpu/cpu_backend.h"

namespace lockstep::cpu {

void CpuBackend::gather(Tensor&, const internal::Gather&) {
  internal::fail("not implemented");
}

void CpuBackend::scatter_add(Tensor&, const internal::ScatterAdd&) {
  internal::fail("not implemented");
}

}  // namespace lockstep::cpu
