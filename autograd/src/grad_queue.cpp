#include "grad_queue.h"

#include <utility>

#include "lockstep/internal/layout.h"

namespace lockstep::autograd::internal {
namespace {

/// Bounds the memory that waiting gradients hold.
constexpr size_t most_queued_bytes = size_t{64} << 20;

bool can_wait(const Leaf& leaf, const Tensor& addend) {
  const Device device = leaf.value.device();
  // Whoever else holds the addend might write to it in the meantime.
  return device != Device::cpu() && addend.device() == device &&
         lockstep::internal::TensorAccess::is_sole_owner(addend) && addend.is_dense() &&
         lockstep::internal::same_layout(addend, leaf.grad.defined() ? leaf.grad : leaf.value);
}

}  // namespace

void GradQueue::accumulate(Leaf& leaf, const Tensor& addend) {
  if (!can_wait(leaf, addend)) return leaf.accumulate(addend);
  if (!writes_.empty() && writes_.back().source.device() != addend.device()) flush();
  if (!leaf.grad.defined()) leaf.grad = Tensor::empty_like(leaf.value);
  writes_.push_back({leaf.grad, addend, std::exchange(leaf.has_grad, true)});
  bytes_ += addend.nbytes();
  if (bytes_ >= most_queued_bytes) flush();
}

void GradQueue::flush() {
  auto writes = std::exchange(writes_, {});
  bytes_ = 0;
  lockstep::internal::convert_each(writes);
}

}  // namespace lockstep::autograd::internal
