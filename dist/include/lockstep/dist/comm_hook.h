#pragma once

#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/module.h"

namespace lockstep::dist {

namespace internal {
struct Bucket;
}

/// One virtual rank's gradients of the parameters in one bucket. Without virtual ranks, that is the
/// rank's own. It is a small handle, and valid while the DistributedDataParallel lives.
class GradBucket {
 public:
  GradBucket(const internal::Bucket& bucket, int virtual_rank)
      : bucket_(&bucket), virtual_rank_(virtual_rank) {}

  /// Its place in DistributedDataParallel::buckets().
  int index() const;
  /// Whether no bucket follows it in this backward pass.
  bool is_last() const;

  /// All the gradients as one float32 vector, with padding between them. The next virtual rank's
  /// backward pass overwrites it.
  Tensor buffer() const;
  /// Views into buffer(), with the shapes and strides of parameters(). An unused parameter's is 0.
  const std::vector<Tensor>& gradients() const;
  const std::vector<nn::NamedVariable>& parameters() const;

  /// The group that DistributedDataParallel was given.
  ProcessGroup& group() const;
  int virtual_rank() const { return virtual_rank_; }
  /// How many there are in the whole group.
  int virtual_ranks() const;
  /// Whether it is the last that this process runs in a step.
  bool is_last_virtual_rank() const;

 private:
  friend class AllReduceHook;

  const internal::Bucket* bucket_;
  int virtual_rank_;
};

/// Decides how DistributedDataParallel's buckets become their average over the virtual ranks.
class CommHook {
 public:
  CommHook() = default;
  CommHook(const CommHook&) = delete;
  CommHook& operator=(const CommHook&) = delete;
  virtual ~CommHook() = default;

  /// Gets the buckets in order, once for each of this process's virtual ranks. The results are
  /// waited for once each, in that order, before backward() returns. For the last virtual rank, the
  /// bucket's buffer must then hold the gradients that the optimiser is to use.
  ///
  /// Ranks may have different numbers of virtual ranks, so start collectives only for the last:
  /// here, or in the wait of the result.
  virtual Work run(const GradBucket& bucket) = 0;

  /// What a resumed run needs. Call it between steps on all ranks, and keep rank 0's: a hook may
  /// use collectives to bring each virtual rank's state there.
  virtual StateDict state_dict() const { return {}; }
  /// Every rank gets what rank 0 gave, perhaps on another world size. By default it must be empty.
  virtual void load_state_dict(const StateDict& state);
};

/// An all-reduce that averages one tensor from each virtual rank. It adds them in the tree of
/// ProcessGroup::all_reduce, so the bits do not depend on the world size. It can be used again in
/// each step.
class VirtualRankAverage {
 public:
  /// Takes the dense floating-point `term` of the bucket's virtual rank. Give it those of this
  /// process in order. It copies what it needs of all but the last, for which it starts the
  /// all-reduce: that `term` holds the average once the result has been waited for.
  Work add(const GradBucket& bucket, Tensor term);

 private:
  /// The terms of the virtual ranks from `begin` to before `end`, which make up a subtree.
  struct PartialSum {
    int begin;
    int end;
    Tensor sum;
  };

  std::vector<PartialSum> partial_sums_;
};

/// The default hook: averages each bucket's buffer. Your own hook can end by calling it.
class AllReduceHook final : public CommHook {
 public:
  Work run(const GradBucket& bucket) override;

 private:
  std::vector<VirtualRankAverage> averages_;  ///< By bucket.
};

}  // namespace lockstep::dist
