#include "virtual_ranks.h"

#include <algorithm>

#include "lockstep/autograd/function.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/training_ops.h"

namespace lockstep::dist::internal {

VirtualRanks::VirtualRanks(const nn::Module& module, const Membership& self, int count)
    : own_(virtual_ranks_of(self.rank, self.size, count)),
      outnumber_ranks_(count > self.size),
      current_(own_.begin) {
  if (!outnumber_ranks_) return;
  for (const Variable& variable : module.parameters()) {
    if (variable.requires_grad()) parameters_.push_back({variable});
  }
  for (Parameter& parameter : parameters_) {
    parameter.hook = autograd::internal::on_grad_queued(
        parameter.variable, [&parameter] { parameter.is_grad_new = true; });
  }
  if (is_last()) return;
  for (const auto& [name, buffer] : module.named_buffers()) {
    buffers_.push_back(buffer.value());
    buffers_after_first_.push_back(Tensor::empty_like(buffer.value()));
  }
}

void VirtualRanks::require_no_old_grads() const {
  const auto has_old_grad = [](const Parameter& parameter) {
    return !parameter.is_grad_new && parameter.variable.grad().defined();
  };
  lockstep::internal::require(
      std::ranges::none_of(parameters_, has_old_grad),
      "DistributedDataParallel: with virtual ranks, call zero_grad() before each step, and "
      "accumulate inside no_sync()");
}

void VirtualRanks::advance() {
  for (Parameter& parameter : parameters_) {
    if (is_last()) {
      parameter.is_grad_new = false;
    } else {
      parameter.variable.zero_grad();
    }
  }
  if (is_first()) {
    lockstep::internal::copy_each(buffers_after_first_, buffers_);
  } else if (is_last()) {
    lockstep::internal::copy_each(buffers_, buffers_after_first_);
  }
  current_ = is_last() ? own_.begin : current_ + 1;
}

void VirtualRanks::restart() {
  for (Parameter& parameter : parameters_) parameter.is_grad_new = false;
  current_ = own_.begin;
}

}  // namespace lockstep::dist::internal
