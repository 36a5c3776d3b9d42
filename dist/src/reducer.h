#pragma once

#include <string>
#include <vector>

#include "lockstep/dist/ddp.h"

#include "turns.h"

namespace lockstep::dist::internal {

/// Averages gradients over the ranks.
///
/// An all-reduce has a fixed cost, so gradients travel together in buckets. A bucket is one flat
/// tensor, and each parameter's gradient is a view into it: nothing is copied in or out. Backward
/// finishes the last layers first, so buckets are filled from the last parameter to the first, and
/// a full one can travel while backward works on the layers before it.
///
/// A process that plays several virtual ranks sets each one's buckets aside, and sends them all
/// during the backward pass of its last.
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
  /// While disabled, gradients stay local. Returns the previous setting.
  bool set_enabled(bool enabled);
  const Turns& turns() const { return turns_; }
  std::vector<BucketInfo> describe_buckets() const;

 private:
  struct Slot {
    std::string name;
    Variable parameter;
    Tensor grad;            ///< A view into the bucket.
    bool is_fresh = false;  ///< Whether a backward pass has reached it since the last averaging.
  };

  struct Bucket {
    std::string label;
    std::vector<Slot> slots;
    Tensor flat;
    Tensor used;  ///< The end of `flat`: for each slot, 1 if this rank has a gradient, else 0.
    std::vector<Turns::Sum> earlier_turns;
    size_t ready = 0;
    Work work;
  };

  void add_bucket(const std::vector<nn::NamedVariable>& parameters);
  void on_grad_ready(size_t bucket, size_t slot);
  void require_no_old_grads() const;
  void launch(Bucket& bucket);
  static void await(Bucket& bucket);
  static void clear_for_next_turn(Bucket& bucket);
  void finish_pass();

  ProcessGroup& group_;
  SyncMode mode_;
  Turns turns_;
  std::vector<Bucket> buckets_;
  std::vector<HookHandle> hooks_;
  std::vector<Variable> frozen_;
  bool enabled_ = true;
  bool in_pass_ = false;
  size_t launched_ = 0;
};

}  // namespace lockstep::dist::internal
