#include <atomic>

#include "lockstep/tensor/cuda.h"

namespace lockstep::cuda {
namespace {

std::atomic<bool> tf32_is_allowed = false;
std::atomic<bool> determinism_is_required = true;

}  // namespace

bool tf32() {
  return tf32_is_allowed;
}

void set_tf32(bool allowed) {
  tf32_is_allowed = allowed;
}

bool deterministic() {
  return determinism_is_required;
}

void set_deterministic(bool required) {
  determinism_is_required = required;
}

}  // namespace lockstep::cuda
