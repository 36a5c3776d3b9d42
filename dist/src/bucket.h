#pragma once

#include <vector>

#include "lockstep/dist/ddp.h"

namespace lockstep::dist::internal {

/// Gradients that travel together, because an all-reduce has a fixed cost.
struct Bucket {
  ProcessGroup* group;
  int virtual_ranks;
  int index;
  bool is_last = false;
  std::vector<nn::NamedVariable> parameters{};
  Tensor buffer{};
  std::vector<Tensor> gradients{};  ///< For each parameter, its view into `buffer`.
  /// What AllReduceHook sends: `buffer`, and in the last bucket perhaps the flags of
  /// UsedParameters.
  Tensor payload{};
};

/// Backward finishes the last layers first, so the buckets are filled from the last parameter to
/// the first. Each parameter's grad() becomes its view into a bucket. Frozen ones are left out.
std::vector<Bucket> make_buckets(const nn::Module& module, ProcessGroup& group,
                                 const DdpOptions& options);

}  // namespace lockstep::dist::internal
