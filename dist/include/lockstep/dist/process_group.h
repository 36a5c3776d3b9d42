#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/tensor/moment.h"
#include "lockstep/tensor/tensor.h"

namespace lockstep::dist {

namespace internal {
struct GroupState;
}

/// Communication that is under way. Leave its tensors alone until wait() has returned. A message
/// whose Work is dropped before that may be cancelled.
class [[nodiscard]] Work {
 public:
  /// Work that is already done.
  Work() = default;
  explicit Work(std::function<void()> wait) : wait_(std::move(wait)) {}

  /// Throws if a peer was lost, or the group's timeout passed. Under NCCL the host waits only until
  /// all ranks have made the call. The GPU waits for the data, so a failure may come later: from
  /// the next call, or the next read of a tensor.
  void wait() const {
    if (wait_) wait_();
  }

 private:
  std::function<void()> wait_;
};

enum class ReduceOp { sum, average, max, min };

/// A point in time that a GPU may not have reached yet. Calling it waits until it has.
using lockstep::internal::Moment;

/// One call on a process group, with its arguments checked.
struct Operation {
  enum class Kind { all_reduce, broadcast, all_gather, barrier, send, receive, reduce_scatter };

  Kind kind = Kind::barrier;
  Tensor tensor{};    ///< A reduce_scatter has a copy of the caller's, and overwrites it.
  Tensor gathered{};  ///< The result of an all_gather or a reduce_scatter.
  ReduceOp reduce_op = ReduceOp::sum;
  int peer = 0;  ///< The root of a broadcast, or the other end of a message.

  /// Set in DistributedDataParallel's all_reduce if there are more virtual ranks than ranks. A rank
  /// then has a term for each subtree that it runs: `tensor` is the last, and gets the result.
  std::optional<int> virtual_ranks{};
  std::vector<Tensor> earlier_terms{};

  std::string label{};  ///< What it is for, such as "bucket 2". A trace shows it.
  /// For wrappers: a collective's turn has come, and it has succeeded. Whichever group moves the
  /// data calls them, on any thread, before wait() returns; a wrapper calls those that it replaces.
  /// They must not throw. Messages, a group of one and empty tensors may do without them.
  std::function<void(const Moment&)> on_begin{};
  std::function<void(const Moment&)> on_end{};
};

/// Such as "all_reduce(float32[2560], max)". Ranks check their collectives by comparing this.
std::string to_string(const Operation& operation);

/// What carries the ranks' collectives. CPU tensors and messages always go by Gloo, or by shared
/// memory in its place.
enum class Backend { gloo, nccl };

/// A process's place in its group. The local numbers count only the ranks on its machine.
struct Membership {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  Device device{};  ///< Where this rank computes.
  Backend backend = Backend::gloo;
  /// Why a choice that was left open fell to the CPU or to Gloo, in words for the user.
  std::string reason{};
  bool shares_memory = false;  ///< Whether collectives on the CPU go through it, and not by TCP.
  std::shared_ptr<internal::GroupState> state{};  ///< The library's own.
};

/// Ranks that communicate. Every rank calls the same collectives in the same order, from one
/// thread at a time, on dense tensors of the same type, shape and layout. The calls return at once.
class ProcessGroup {
 public:
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  int rank() const { return membership_.rank; }
  int size() const { return membership_.size; }
  Device device() const { return membership_.device; }
  const Membership& membership() const { return membership_; }

  /// In place. Terms are added in a pairwise tree over the rank numbers, ((0 + 1) + (2 + 3)) + 4,
  /// so an element's bits depend neither on the tensor's size nor on who arrives first.
  Work all_reduce(Tensor tensor, ReduceOp op = ReduceOp::sum);
  /// `tensor` is [size(), ...], and `result` gets this rank's row of what all_reduce() would make
  /// of it, with the same bits. Both are contiguous.
  Work reduce_scatter(Tensor result, const Tensor& tensor, ReduceOp op = ReduceOp::sum);
  Work broadcast(Tensor tensor, int root = 0);
  /// `gathered` is [size(), ...], and gets each rank's `tensor`. Both are contiguous.
  Work all_gather(Tensor gathered, Tensor tensor);
  Work barrier();

  /// Messages between two ranks arrive in order, and do not wait for collectives. The first may
  /// have to connect them before it returns.
  Work send(Tensor tensor, int to);
  Work receive(Tensor tensor, int from);

  /// All of the above come here. So a transport, or a wrapper around a group, has one method.
  /// Later versions may add kinds and members: a wrapper passes on what it does not know.
  virtual Work start(const Operation& operation) = 0;

  /// A collective, which waits for its result: a group of the ranks that give the same `color`,
  /// numbered by `key` and then by their rank here. A negative color joins none, and gets null.
  /// The new group has this one's device, backend and timeout, but neither needs it nor its
  /// wrappers.
  std::unique_ptr<ProcessGroup> split(int color, int key = 0);

  /// The tensors' bytes that this rank has sent to others so far, by any means.
  int64_t bytes_sent() const;

 protected:
  explicit ProcessGroup(Membership membership) : membership_(std::move(membership)) {}

 private:
  Membership membership_;
};

/// Every rank's bytes, by rank. Their lengths may differ. It waits for the result.
std::vector<std::string> all_gather_strings(ProcessGroup& group, const std::string& bytes);

}  // namespace lockstep::dist
