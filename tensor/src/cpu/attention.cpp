#include "lockstep/internal/check.h"

#include "cpu/cpu_backend.h"

namespace lockstep::cpu {

void CpuBackend::attention(internal::Attended&, const internal::AttentionForward&) {
  internal::fail("not implemented");
}

void CpuBackend::attention_backward(internal::AttentionGrads&, const internal::AttentionBackward&) {
  internal::fail("not implemented");
}

}  // namespace lockstep::cpu
