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

#include "transport/transport.h"

namespace lockstep::dist::internal {

/// An NCCL communicator that cannot hang.
///
/// NCCL's kernels wait for their peers for ever, and so would all that is queued behind them. So a
/// watchdog thread follows each collective, and aborts the communicator if NCCL reports an error,
/// a peer is lost or the deadline passes. From then on every call here, and every wait for the GPU,
/// throws the cause.
class Communicator {
 public:
  /// A collective over `host`.
  Communicator(ProcessGroup& host, Transport& connections, Seconds timeout);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Lets the collectives under way finish, unless an exception is ending the run.
  ~Communicator();

  /// Makes calls to NCCL for `operation`, and returns once their kernels are in their stream.
  void enqueue(const std::string& operation, const std::function<ncclResult_t(ncclComm_t)>& calls);

  /// Has the watchdog follow `operation` until the event is reached.
  void watch(std::string operation, std::shared_ptr<const cuda::Event> done);

  void throw_if_failed();

 private:
  static constexpr Seconds probe_period{0.5};

  /// A wait for the other ranks.
  struct Vigil {
    explicit Vigil(Seconds timeout) : deadline(timeout) {}

    Deadline deadline;
    Seconds next_probe = probe_period;
    std::string lost_peer{};
  };

  struct Watched {
    std::string operation;
    std::shared_ptr<const cuda::Event> done;
  };

  // All of these need the mutex.
  void settle(const std::string& operation, ncclResult_t status);
  ncclResult_t state() const;
  std::string trouble(ncclResult_t status, Vigil& vigil) const;
  std::string find_lost_peer() const;
  void check_oldest();
  void abort(const std::string& cause);
  void shut_down();

  void run_watchdog(const std::stop_token& stop);

  Membership membership_;
  Transport& connections_;
  Seconds timeout_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  ncclComm_t handle_ = nullptr;
  std::shared_ptr<const std::string> failure_;
  std::deque<Watched> watched_;
  std::optional<Vigil> oldest_;  ///< For the first of `watched_`, from when it became the first.
  std::jthread watchdog_;
};

}  // namespace lockstep::dist::internal
