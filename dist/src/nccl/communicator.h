#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "lockstep/dist/process_group.h"
#include "lockstep/internal/cuda/nccl.h"
#include "lockstep/internal/cuda/runtime.h"

#include "transport/transport_group.h"

namespace lockstep::dist::internal {

/// An NCCL communicator that cannot hang.
///
/// NCCL's kernels wait for their peers for ever, and so would all that is queued behind them. So a
/// watchdog thread follows each collective, and aborts the communicator if NCCL reports an error,
/// the Watch finds a fault or the deadline passes. From then on every call here, and every wait for
/// the GPU, throws the cause.
class Communicator {
 public:
  /// A collective over `host`.
  Communicator(ProcessGroup& host, Supervisor& supervisor, Seconds timeout);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Lets the collectives under way finish, unless an exception is ending the run.
  ~Communicator();

  /// What NCCL does with calls that differ is undefined. So the hosts compare theirs first, in the
  /// background, and then `launch` runs on another thread. The result waits for that, and for no
  /// GPU.
  Work launch_if_agreed(const Operation& operation, std::function<void()> launch);

  /// Makes calls to NCCL for `operation`, and returns once their kernels are in their stream.
  void enqueue(const std::string& operation, const std::function<ncclResult_t(ncclComm_t)>& calls);

  /// Has the watchdog follow `operation` until the event is reached.
  void watch(std::string operation, std::shared_ptr<const cuda::Event> done);

  void throw_if_failed();

 private:
  /// Keeps launches that are still queued from running once the communicator is gone.
  struct Gate {
    std::mutex mutex;
    bool is_open = true;
  };

  struct Watched {
    std::string operation;
    std::shared_ptr<const cuda::Event> done;
  };

  // All of these need the mutex.
  void settle(const std::string& operation, ncclResult_t status);
  ncclResult_t state() const;
  std::string trouble(const std::string& operation, ncclResult_t status,
                      const Deadline& deadline) const;
  void check_oldest();
  void abort(const std::string& cause);
  void shut_down();

  void run_watchdog(const std::stop_token& stop);

  Membership membership_;
  Supervisor& supervisor_;
  Seconds timeout_;
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  Work latest_launch_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  ncclComm_t handle_ = nullptr;
  std::shared_ptr<const std::string> failure_;
  std::deque<Watched> watched_;
  std::optional<Deadline> oldest_;  ///< For the first of `watched_`, from when it became the first.
  std::jthread watchdog_;
};

}  // namespace lockstep::dist::internal
