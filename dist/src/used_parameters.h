#pragma once

#include <vector>

#include "bucket.h"

namespace lockstep::dist::internal {

/// Which parameters any virtual rank used in a step. All ranks must update those, and no others.
///
/// The flags travel in an all-reduce of their own, behind the buckets. They are on the CPU, so
/// reading them waits for no GPU. A rank that used every parameter knows the result, and goes on
/// without waiting for it.
class UsedParameters {
 public:
  UsedParameters(const std::vector<Bucket>& buckets, ProcessGroup& group);
  UsedParameters(const UsedParameters&) = delete;
  UsedParameters& operator=(const UsedParameters&) = delete;
  ~UsedParameters();

  /// After each virtual rank's backward pass: flags the parameters that have a gradient.
  void mark();
  void start_all_reduce();
  /// Once the buckets are averaged: gives a gradient to each parameter that only others used.
  void set_missing_grads();

 private:
  ProcessGroup& group_;
  std::vector<Variable> parameters_;
  std::vector<Tensor> gradients_;
  Tensor used_;      ///< A uint8 for each parameter.
  Tensor all_used_;  ///< Travels in place of `used_` when nobody waits, so that `used_` is free.
  bool needs_result_ = false;
  Work work_;
};

}  // namespace lockstep::dist::internal
