#pragma once

#include <vector>

#include "bucket.h"

namespace lockstep::dist::internal {

/// Which parameters any virtual rank used in a step. All ranks must update those, and no others.
///
/// The flags travel in an all-reduce of their own, which no hook sees. They are on the CPU, so
/// reading them waits for no GPU, and a rank that used every parameter does not wait for them at
/// all.
///
/// On the CPU that all-reduce would compete with the next step. So unless a hook is registered, the
/// flags are appended to the last bucket's payload instead.
class UsedParameters {
 public:
  UsedParameters(const std::vector<Bucket>& buckets, ProcessGroup& group);
  UsedParameters(const UsedParameters&) = delete;
  UsedParameters& operator=(const UsedParameters&) = delete;
  ~UsedParameters();

  /// Before each virtual rank's last bucket leaves: flags the parameters that have a gradient.
  void mark();
  void start_all_reduce();
  void detach_from(Bucket& last);
  /// Once the buckets are averaged: gives a gradient to each parameter that only others used.
  void set_missing_grads();
  void clear();

 private:
  ProcessGroup& group_;
  std::vector<Variable> parameters_;
  std::vector<Tensor> gradients_;
  Tensor used_;      ///< A uint8 for each parameter.
  Tensor all_used_;  ///< Travels in place of `used_` when nobody waits, so that `used_` is free.
  Tensor appended_;  ///< The end of the payload, a float32 for each parameter. Or undefined.
  int64_t used_here_ = 0;
  bool needs_result_ = false;
  bool others_used_more_ = false;  ///< In any step so far.
  Work work_;
};

}  // namespace lockstep::dist::internal
