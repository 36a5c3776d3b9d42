#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/dist/comm_hook.h"
#include "lockstep/dist/ddp.h"

#include "bucket.h"
#include "used_parameters.h"
#include "virtual_ranks.h"

namespace lockstep::dist::internal {

/// Averages gradients over the ranks: a gradient is ready, its bucket is full, the communication
/// hook starts an all-reduce, and the end of backward waits for it.
///
/// Backward computes each gradient in a tensor of its own, and copies it into the bucket, or adds
/// it when accumulating. A GPU does that for a whole bucket in one launch. Nothing is copied out: a
/// parameter's grad() is a view into its bucket.
class Reducer {
 public:
  Reducer(const nn::Module& module, ProcessGroup& group, const DdpOptions& options);
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  ~Reducer() = default;

  /// Call it during backward. Arranges, once per pass, for the averaging to finish with the pass.
  void begin_pass();
  /// Throws if the ranks can no longer be in step.
  void check_usable() const;
  void abandon_step();
  /// While disabled, gradients stay local. Returns the previous setting.
  bool set_enabled(bool enabled);
  void set_comm_hook(std::shared_ptr<CommHook> hook);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  const VirtualRanks& virtual_ranks() const { return virtual_ranks_; }

 private:
  void find_parameters_of_other_graphs();
  void on_grad_ready(const Bucket& bucket, const std::string& name);
  void launch_full_buckets();
  bool is_next_bucket_full();
  void launch_next_bucket();
  void finish_pass();

  SyncMode mode_;
  std::vector<Bucket> buckets_;
  VirtualRanks virtual_ranks_;
  UsedParameters used_parameters_;
  std::shared_ptr<CommHook> comm_hook_ = std::make_shared<AllReduceHook>();
  bool has_registered_hook_ = false;
  std::vector<HookHandle> grad_hooks_;
  std::vector<Variable> frozen_;
  bool enabled_ = true;
  bool may_nest_ = true;  ///< Until a pass has shown that it leaves other graphs alone.

  bool in_pass_ = false;
  std::vector<Variable> in_other_graphs_;
  std::vector<Work> launched_;  ///< One for each bucket that has left in this pass.
  size_t ready_ = 0;            ///< How many parameters of the next bucket are known to be ready.
};

}  // namespace lockstep::dist::internal
