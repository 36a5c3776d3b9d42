#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "lockstep/dist/process_group.h"
#include "lockstep/internal/cuda/nccl.h"
#include "lockstep/internal/cuda/runtime.h"

#include "nccl/event_counter.h"
#include "transport/transport_group.h"

namespace lockstep::dist::internal {

/// An NCCL communicator that cannot hang.
///
/// NCCL's kernels wait for their peers for ever, and so would all that is queued behind them, and
/// any call to CUDA. So a watchdog thread, which makes no such call, follows each collective from
/// its launch on. It aborts the communicator if NCCL reports an error, the HeartbeatMonitor finds a
/// fault or the deadline passes. From then on every call here, and every wait for the GPU, throws
/// the cause.
class Communicator {
 public:
  /// A collective over `host`.
  Communicator(ProcessGroup& host, ControlPlane& control_plane, Seconds timeout);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Lets the collectives under way finish, unless an exception is ending the run.
  ~Communicator();

  /// What NCCL does with calls that differ is undefined. So the hosts compare theirs first, in the
  /// background, and then `launch` runs on another thread. The result waits for that, and for no
  /// GPU. The watchdog waits for `done`, which `launch` records after its work.
  Work launch_if_agreed(const Operation& operation, std::shared_ptr<const cuda::Event> done,
                        std::function<void()> launch);

  /// For a launch: makes calls to NCCL, and returns once their kernels are in their stream.
  void enqueue(const std::string& operation, const std::function<ncclResult_t(ncclComm_t)>& calls);

  void throw_if_failed();

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Keeps launches that are still queued from running once the communicator is gone.
  struct Gate {
    std::mutex mutex;
    bool is_open = true;
  };

  ncclResult_t start(const ncclUniqueId& id);
  void run_watched(const std::string& operation, const std::function<void()>& launch);
  void run_watchdog(const std::stop_token& stop);
  std::string trouble(const std::string& operation, ncclResult_t status,
                      const Deadline& deadline) const;
  void await_end(const std::future<void>& end) const;

  void settle(Lock& lock, const std::string& operation, ncclResult_t status);
  void check_oldest(Lock& lock);
  void abort(Lock& lock, const std::string& cause);

  Membership membership_;
  ControlPlane& control_plane_;
  Seconds timeout_;
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  Work latest_launch_;
  EventCounter events_;

  std::mutex mutex_;  ///< Never held during a call that a stuck kernel could hold up.
  std::condition_variable_any changed_;
  ncclComm_t handle_ = nullptr;
  bool is_in_call_ = false;  ///< NCCL lets one thread at a time use a communicator.
  std::shared_ptr<const std::string> failure_;
  std::deque<std::string> watched_;  ///< The operations that have begun, and not finished.
  int64_t finished_ = 0;
  std::optional<Deadline> oldest_;  ///< For the first of `watched_`, from when it became the first.
  std::jthread watchdog_;
};

}  // namespace lockstep::dist::internal
