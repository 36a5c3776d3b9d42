#include "used_parameters.h"

#include <algorithm>
#include <exception>
#include <span>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/graph.h"

namespace lockstep::dist::internal {
namespace {

std::span<uint8_t> flags_in(Tensor& tensor) {
  return {tensor.mutable_data<uint8_t>(), static_cast<size_t>(tensor.numel())};
}

}  // namespace

UsedParameters::UsedParameters(const std::vector<Bucket>& buckets, ProcessGroup& group)
    : group_(group) {
  for (const Bucket& bucket : buckets) {
    for (const auto& [name, parameter] : bucket.parameters) parameters_.push_back(parameter);
    gradients_.insert(gradients_.end(), bucket.gradients.begin(), bucket.gradients.end());
  }
  used_ = Tensor::zeros({std::ssize(parameters_)}, {.dtype = DType::uint8});
  all_used_ = Tensor::ones(used_.shape(), {.dtype = DType::uint8});
  if (buckets.empty()) return;
  const Bucket& last = buckets.back();
  if (last.payload.numel() > last.buffer.numel())
    appended_ = last.payload.slice(0, last.buffer.numel(), last.payload.numel());
}

void UsedParameters::detach_from(Bucket& last) {
  last.payload = last.buffer;
  appended_ = {};
}

/// Another rank may still need this one's flags, so they must leave before the group closes.
UsedParameters::~UsedParameters() {
  try {
    work_.wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): whoever needs them is told.
  }
}

void UsedParameters::mark() {
  const std::span<uint8_t> used = flags_in(used_);
  for (size_t i = 0; i < used.size(); ++i) {
    if (parameters_[i].grad().defined()) used[i] = 1;
  }
  if (appended_.defined()) std::ranges::copy(used, appended_.mutable_data<float>());
}

void UsedParameters::start_all_reduce() {
  if (group_.size() == 1 || parameters_.empty() || appended_.defined()) return;
  used_here_ = std::ranges::count(flags_in(used_), 1);
  needs_result_ = used_here_ < std::ssize(parameters_);
  Tensor flags = needs_result_ ? used_ : all_used_;
  if (lockstep::internal::Capture::current() != nullptr) {
    // A replay cannot follow the result, but still tells any rank that runs eagerly.
    lockstep::internal::require(!others_used_more_, "the ranks use different parameters");
    flags = used_.clone();
    needs_result_ = false;
  }
  work_ = group_.start({.kind = Operation::Kind::all_reduce,
                        .tensor = flags,
                        .reduce_op = ReduceOp::max,
                        .label = "used parameters"});
}

void UsedParameters::set_missing_grads() {
  const std::span<uint8_t> used = flags_in(used_);
  if (needs_result_) {
    std::exchange(work_, {}).wait();
    others_used_more_ |= std::ranges::count(used, 1) > used_here_;
  }
  for (size_t i = 0; i < used.size(); ++i) {
    const bool is_used = appended_.defined() ? appended_.data<float>()[i] > 0 : used[i] != 0;
    if (is_used && !parameters_[i].grad().defined()) parameters_[i].set_grad(gradients_[i]);
  }
  clear();
}

void UsedParameters::clear() {
  std::ranges::fill(flags_in(used_), 0);
}

}  // namespace lockstep::dist::internal
