#include "reducer.h"

#include <algorithm>
#include <utility>

#include "lockstep/autograd/function.h"
#include "lockstep/internal/check.h"

#include "immediate_wait.h"

namespace lockstep::dist::internal {

using lockstep::internal::require;

Reducer::Reducer(const nn::Module& module, ProcessGroup& group, const DdpOptions& options)
    : mode_(options.sync),
      buckets_(make_buckets(module, group, options)),
      virtual_ranks_(module, group.membership(), options.virtual_ranks.value_or(group.size())),
      used_parameters_(buckets_, group) {
  for (Bucket& bucket : buckets_) {
    for (nn::NamedVariable& parameter : bucket.parameters) {
      grad_hooks_.push_back(autograd::internal::on_grad_queued(
          parameter.variable,
          [this, &bucket, &parameter] { on_grad_ready(bucket, parameter.name); }));
    }
  }
  for (const Variable& parameter : module.parameters()) {
    if (!parameter.requires_grad()) frozen_.push_back(parameter);
  }
}

void Reducer::begin_pass() {
  virtual_ranks_.require_no_old_grads();
  if (!enabled_ || in_pass_) return;
  in_pass_ = true;
  autograd::after_backward([this] { finish_pass(); });
  if (may_nest_) find_parameters_of_other_graphs();
  launch_full_buckets();
}

/// Such a parameter is mostly behind an output that the loss ignores, but a nested backward pass
/// could still reach it. One pass without overlap tells which it is.
void Reducer::find_parameters_of_other_graphs() {
  for (const Bucket& bucket : buckets_) {
    for (const auto& [name, parameter] : bucket.parameters) {
      if (autograd::internal::is_only_in_other_graphs(parameter))
        in_other_graphs_.push_back(parameter);
    }
  }
}

void Reducer::on_grad_ready(const Bucket& bucket, const std::string& name) {
  if (!in_pass_) return;
  require(bucket.index >= std::ssize(launched_),
          "DistributedDataParallel: a nested backward pass reached {} after its bucket had left; "
          "use SyncMode::bucketed",
          name);
  launch_full_buckets();
}

/// Ranks match collectives by their order alone. So a full bucket waits for those before it, in
/// case another rank fills them in another order.
void Reducer::launch_full_buckets() {
  if (mode_ != SyncMode::overlap || !in_other_graphs_.empty()) return;
  while (launched_.size() < buckets_.size() && is_next_bucket_full()) launch_next_bucket();
}

/// A parameter is ready unless backward has yet to reach it. So an unused one holds nothing up.
bool Reducer::is_next_bucket_full() {
  const auto& parameters = buckets_[launched_.size()].parameters;
  for (; ready_ < parameters.size(); ++ready_) {
    if (autograd::internal::is_pending(parameters[ready_].variable)) return false;
  }
  return true;
}

void Reducer::launch_next_bucket() {
  autograd::internal::flush_queued_grads();
  Bucket& bucket = buckets_[launched_.size()];
  for (size_t i = 0; i < bucket.parameters.size(); ++i) {
    if (!bucket.parameters[i].variable.grad().defined()) bucket.gradients[i].fill(0);
  }
  if (bucket.is_last) used_parameters_.mark();
  // Nothing is left to overlap with, unless a registered hook has work of its own.
  const bool ends_pass = bucket.is_last && autograd::internal::is_pass_exhausted();
  const ImmediateWait immediate_wait(!has_registered_hook_ &&
                                     (ends_pass || mode_ == SyncMode::naive));
  launched_.push_back(comm_hook_->run(GradBucket(bucket, virtual_ranks_.current())));
  ready_ = 0;
}

void Reducer::finish_pass() {
  if (!in_other_graphs_.empty()) {
    const auto has_grad = [](const Variable& parameter) { return parameter.grad().defined(); };
    may_nest_ = std::ranges::any_of(std::exchange(in_other_graphs_, {}), has_grad);
  }
  while (launched_.size() < buckets_.size()) {
    launch_next_bucket();
    if (mode_ == SyncMode::naive) std::exchange(launched_.back(), {}).wait();
  }
  if (virtual_ranks_.is_last()) used_parameters_.start_all_reduce();
  for (Work& work : launched_) std::exchange(work, {}).wait();
  if (virtual_ranks_.is_last()) used_parameters_.set_missing_grads();

  virtual_ranks_.advance();
  launched_.clear();
  in_pass_ = false;
}

void Reducer::check_usable() const {
  require(!in_pass_,
          "DistributedDataParallel: the last backward pass failed midway, so the ranks are out of "
          "step");
  require(std::ranges::none_of(frozen_, &Variable::requires_grad),
          "DistributedDataParallel: a parameter was unfrozen after the module was wrapped, and "
          "would not be averaged; wrap the module again");
}

void Reducer::abandon_step() {
  in_pass_ = false;
  in_other_graphs_.clear();
  launched_.clear();
  ready_ = 0;
  virtual_ranks_.restart();
  used_parameters_.clear();
}

bool Reducer::set_enabled(bool enabled) {
  return std::exchange(enabled_, enabled);
}

void Reducer::set_comm_hook(std::shared_ptr<CommHook> hook) {
  require(hook != nullptr, "register_comm_hook: the hook is null");
  require(!in_pass_ && virtual_ranks_.is_first(),
          "register_comm_hook: a step is under way; call it between steps");
  comm_hook_ = std::move(hook);
  has_registered_hook_ = true;
  if (!buckets_.empty()) used_parameters_.detach_from(buckets_.back());
}

}  // namespace lockstep::dist::internal
