#include "turns.h"

#include "lockstep/internal/training_ops.h"

namespace lockstep::dist::internal {

Turns::Turns(const nn::Module& module, const Membership& self, int virtual_ranks)
    : own_(virtual_ranks_of(self.rank, self.size, virtual_ranks)),
      virtual_ranks_(virtual_ranks),
      are_shared_(virtual_ranks > self.size),
      current_(own_.begin) {
  if (is_last()) return;
  for (const auto& [name, buffer] : module.named_buffers()) {
    buffers_.push_back(buffer.value());
    buffers_after_first_.push_back(Tensor::empty_like(buffer.value()));
  }
}

void Turns::fold(Tensor grads, std::vector<Sum>& earlier) const {
  Sum newest{{current_, current_ + 1}, grads};
  for (; !earlier.empty() && are_siblings(earlier.back().ranks, newest.ranks, virtual_ranks_);
       earlier.pop_back()) {
    // a + b has the bits of b + a, so the sum can go where it is needed.
    newest.grads = is_last() ? grads += earlier.back().grads : earlier.back().grads += newest.grads;
    newest.ranks.begin = earlier.back().ranks.begin;
  }
  if (is_last()) return;
  if (newest.grads.shares_storage_with(grads)) newest.grads = grads.clone();
  earlier.push_back(newest);
}

void Turns::advance() {
  if (current_ == own_.begin) {
    lockstep::internal::copy_each(buffers_after_first_, buffers_);
  } else if (is_last()) {
    lockstep::internal::copy_each(buffers_, buffers_after_first_);
  }
  current_ = is_last() ? own_.begin : current_ + 1;
}

}  // namespace lockstep::dist::internal
