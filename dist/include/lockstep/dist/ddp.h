#pragma once

#include <concepts>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/comm_hook.h"
#include "lockstep/dist/process_group.h"
#include "lockstep/nn/module.h"

namespace lockstep::dist {

class DistributedDataParallel;

namespace internal {
class Reducer;
/// The most MiB in a planned bucket.
inline constexpr double most_planned_mb = 25;
/// After a failed capture of a CUDA graph, in which no collective has really started.
void abandon_step(DistributedDataParallel& ddp);
const std::vector<Bucket>& buckets_of(const DistributedDataParallel& ddp);
}  // namespace internal

/// When gradients are averaged. All three give the same bits.
enum class SyncMode {
  naive,     ///< After backward, one parameter at a time.
  bucketed,  ///< After backward, many parameters at a time.
  overlap,   ///< Each bucket as soon as it is full, while backward goes on.
};

struct DdpOptions {
  SyncMode sync = SyncMode::overlap;
  /// The most MiB in a bucket, unless one parameter alone is larger. The default, NaN, plans them:
  /// up to 25 MiB, and down to 1 MiB towards the end of backward, where less can hide them.
  double bucket_mb = std::numeric_limits<double>::quiet_NaN();
  /// Gives the bits that this many ranks would, on any group up to that size. By default the
  /// group's own. See DistributedDataParallel::own_virtual_ranks().
  std::optional<int> virtual_ranks{};
};

/// The gradients that travel in one all-reduce.
struct BucketInfo {
  std::vector<std::string> parameters{};  ///< From the module's last to its first.
  int64_t bytes = 0;                      ///< With the padding that aligns each gradient.
};

/// Makes backward() leave in each parameter the mean of all ranks' gradients. A rank that did not
/// use a parameter counts as zero, and a parameter that no rank used gets no gradient.
class DistributedDataParallel {
 public:
  /// While one lives, backward() only adds to this rank's gradients. The next backward() outside
  /// it averages those sums.
  class [[nodiscard]] NoSync {
   public:
    NoSync(const NoSync&) = delete;
    NoSync& operator=(const NoSync&) = delete;
    ~NoSync();

   private:
    friend class DistributedDataParallel;
    explicit NoSync(std::shared_ptr<internal::Reducer> reducer);

    std::shared_ptr<internal::Reducer> reducer_;
    bool was_enabled_;
  };

  /// A collective: checks that all ranks have the same model, and copies rank 0's state to them.
  /// The module and the group must outlive this object.
  DistributedDataParallel(nn::Module& module, ProcessGroup& group, const DdpOptions& options = {});
  DistributedDataParallel(const DistributedDataParallel&) = delete;
  DistributedDataParallel& operator=(const DistributedDataParallel&) = delete;
  ~DistributedDataParallel();

  /// Runs the module. Only a backward pass that goes through a result of this or of track() is a
  /// collective; one through the bare module stays on its rank.
  Variable operator()(const Variable& input) { return track(module_(input)); }
  template <std::convertible_to<Variable>... More>
  Variable operator()(const Variable& first, const Variable& second, const More&... more) {
    return track(module_(first, second, more...));
  }

  /// For a module that is called in some other way: pass its result, or the loss, through here.
  Variable track(const Variable& output);

  NoSync no_sync();

  /// Replaces the AllReduceHook. All ranks register the same kind of hook, between the same steps.
  void register_comm_hook(std::shared_ptr<CommHook> hook);

  /// The virtual ranks that this process runs. In each step, do for each in turn what a real rank
  /// would do between zero_grad() and step():
  ///
  ///     for (const int shard : ddp.own_virtual_ranks()) {
  ///       model.reseed(rng.fork(step).fork(shard));  // If it has dropout.
  ///       loss_of(next_batch_of(shard)).backward();
  ///     }
  ///
  /// Each backward() outside no_sync() finishes one virtual rank, and the last one averages. The
  /// module's buffers are then as the first left them, so rank 0 has those of virtual rank 0.
  std::vector<int> own_virtual_ranks() const;

  /// In the order in which they are sent.
  std::vector<BucketInfo> buckets() const;

  nn::Module& module() const { return module_; }

 private:
  friend void internal::abandon_step(DistributedDataParallel& ddp);
  friend const std::vector<internal::Bucket>& internal::buckets_of(
      const DistributedDataParallel& ddp);

  nn::Module& module_;
  std::shared_ptr<internal::Reducer> reducer_;
};

/// A collective: gives every rank the buffers of rank 0, such as batch norm's running statistics.
void broadcast_buffers(nn::Module& module, ProcessGroup& group);

/// A collective: compares hashes of the parameters, and throws on every rank if any bit differs.
void check_replicas(const nn::Module& module, ProcessGroup& group);

}  // namespace lockstep::dist
