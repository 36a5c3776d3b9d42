#include "reducer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "lockstep/autograd/function.h"
#include "lockstep/internal/check.h"

namespace lockstep::dist::internal {

using lockstep::internal::require;

namespace {

using Parameters = std::vector<nn::NamedVariable>;

constexpr double bytes_per_mb = 1 << 20;

/// The first bucket is small, so that communication starts early.
constexpr double first_bucket_mb = 1;

/// Each gradient starts on a multiple of 256 bytes, as a tensor of its own would.
int64_t padded_size(const Variable& parameter) {
  constexpr int64_t alignment = 256 / sizeof(float);
  return (parameter.shape().numel() + alignment - 1) / alignment * alignment;
}

/// Groups the parameters, last first, into buckets of at most `bucket_mb`.
std::vector<Parameters> plan_buckets(const Parameters& parameters, double bucket_mb) {
  std::vector<Parameters> plan;
  double room = 0;
  for (const auto& [name, parameter] : std::views::reverse(parameters)) {
    if (!parameter.requires_grad()) continue;
    const double mb = static_cast<double>(parameter.value().nbytes()) / bytes_per_mb;
    if (plan.empty() || mb > room) {
      room = plan.empty() ? std::min(first_bucket_mb, bucket_mb) : bucket_mb;
      plan.emplace_back();
    }
    plan.back().push_back({name, parameter});
    room -= mb;
  }
  return plan;
}

}  // namespace

Reducer::Reducer(const nn::Module& module, ProcessGroup& group, const DdpOptions& options)
    : group_(group),
      mode_(options.sync),
      turns_(module, group.membership(), options.virtual_ranks.value_or(group.size())) {
  const Parameters parameters = module.named_parameters();
  for (const auto& members :
       plan_buckets(parameters, mode_ == SyncMode::naive ? 0 : options.bucket_mb)) {
    add_bucket(members);
  }
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.requires_grad()) frozen_.push_back(parameter);
  }
}

void Reducer::add_bucket(const Parameters& parameters) {
  int64_t grads_size = 0;
  for (const auto& [name, parameter] : parameters) grads_size += padded_size(parameter);

  const size_t index = buckets_.size();
  Bucket& bucket = buckets_.emplace_back();
  bucket.label = fmt::format("bucket {}", index);
  bucket.flat = Tensor::zeros({grads_size + std::ssize(parameters)},
                              {.device = parameters.front().variable.value().device()});
  bucket.used = bucket.flat.slice(0, grads_size, bucket.flat.numel());

  int64_t offset = 0;
  for (auto [name, parameter] : parameters) {
    const Tensor grad =
        bucket.flat.as_strided(parameter.shape(), parameter.value().strides(), offset);
    parameter.keep_grad_in(grad);
    hooks_.push_back(parameter.on_grad_ready(
        [this, index, slot = bucket.slots.size()] { on_grad_ready(index, slot); }));
    bucket.slots.push_back({name, parameter, grad});
    offset += padded_size(parameter);
  }
}

void Reducer::begin_pass() {
  if (turns_.are_shared()) require_no_old_grads();
  if (!enabled_ || in_pass_) return;
  in_pass_ = true;
  autograd::after_backward([this] { finish_pass(); });
}

/// Each real rank would add to them, but here only the first turn could.
void Reducer::require_no_old_grads() const {
  const auto is_old = [](const Slot& slot) {
    return !slot.is_fresh && slot.parameter.grad().defined();
  };
  for (const Bucket& bucket : buckets_) {
    require(std::ranges::none_of(bucket.slots, is_old),
            "DistributedDataParallel: with virtual ranks, call zero_grad() before each step, and "
            "accumulate inside no_sync()");
  }
}

void Reducer::on_grad_ready(size_t bucket, size_t slot) {
  buckets_[bucket].slots[slot].is_fresh = true;
  if (!in_pass_ || mode_ != SyncMode::overlap) return;
  ++buckets_[bucket].ready;

  // Ranks match collectives by their order alone. So a full bucket waits for those before it, in
  // case another rank fills them in another order.
  const auto is_full = [](const Bucket& next) { return next.ready == next.slots.size(); };
  while (launched_ < buckets_.size() && is_full(buckets_[launched_])) launch(buckets_[launched_++]);
}

/// Backward is over, so a gradient that has not come will not come. Its bucket goes without it.
void Reducer::finish_pass() {
  while (launched_ < buckets_.size()) {
    Bucket& bucket = buckets_[launched_++];
    launch(bucket);
    if (mode_ == SyncMode::naive) bucket.work.wait();
  }
  for (Bucket& bucket : buckets_) {
    turns_.is_last() ? await(bucket) : clear_for_next_turn(bucket);
    bucket.ready = 0;
  }
  turns_.advance();
  launched_ = 0;
  in_pass_ = false;
}

void Reducer::launch(Bucket& bucket) {
  bucket.used.fill(1);
  for (int64_t i = 0; Slot & slot : bucket.slots) {
    if (!slot.parameter.grad().defined()) {
      slot.grad.fill(0);
      bucket.used.select(0, i).fill(0);
    }
    ++i;
  }
  turns_.fold(bucket.flat, bucket.earlier_turns);
  if (!turns_.is_last()) return;

  Operation average{.kind = Operation::Kind::all_reduce,
                    .tensor = bucket.flat,
                    .reduce_op = ReduceOp::average,
                    .label = bucket.label};
  if (turns_.are_shared()) average.virtual_ranks = turns_.virtual_ranks();
  for (const auto& sum : std::exchange(bucket.earlier_turns, {}))
    average.earlier_terms.push_back(sum.grads);
  bucket.work = group_.start(average);
}

void Reducer::clear_for_next_turn(Bucket& bucket) {
  for (Slot& slot : bucket.slots) slot.parameter.zero_grad();
}

void Reducer::await(Bucket& bucket) {
  std::exchange(bucket.work, {}).wait();
  // If another rank used a parameter that this one did not, this one must update it too.
  for (int64_t i = 0; Slot & slot : bucket.slots) {
    if (!slot.parameter.grad().defined() && bucket.used.select(0, i).item() > 0) {
      slot.parameter.set_grad(slot.grad);
    }
    slot.is_fresh = false;
    ++i;
  }
}

void Reducer::check_usable() const {
  require(!in_pass_,
          "DistributedDataParallel: the last backward pass failed midway, so the ranks are out of "
          "step");
  require(std::ranges::none_of(frozen_, &Variable::requires_grad),
          "DistributedDataParallel: a parameter was unfrozen after the module was wrapped, and "
          "would not be averaged; wrap the module again");
}

std::vector<BucketInfo> Reducer::describe_buckets() const {
  std::vector<BucketInfo> all;
  for (const Bucket& bucket : buckets_) {
    all.push_back({.bytes = static_cast<int64_t>(bucket.flat.nbytes())});
    for (const Slot& slot : bucket.slots) all.back().parameters.push_back(slot.name);
  }
  return all;
}

bool Reducer::set_enabled(bool enabled) {
  return std::exchange(enabled_, enabled);
}

}  // namespace lockstep::dist::internal
