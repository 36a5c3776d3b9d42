#pragma once

#include <memory>
#include <optional>
#include <string>

#include "nccl_exchange.h"
#include "nccl_fabric.h"
#include "streams.h"

namespace lockstep::stand_in {

/// One rank of a communicator. Its queued work and its own thread share it.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  /// Joins on the current GPU. The others may not have joined yet.
  static std::shared_ptr<Communicator> join(const ncclUniqueId& id, int rank, int rank_count,
                                            bool is_blocking);

  int rank() const { return rank_; }
  int rank_count() const { return rank_count_; }
  int gpu() const { return gpu_; }
  bool is_blocking() const { return is_blocking_; }
  /// ncclInProgress, ncclSuccess, or an error that stays.
  ncclResult_t state() const { return state_; }

  /// Takes the calls, but leaves it to a later `poll` to queue their kernel.
  void launch_late(std::vector<Call> calls, Stream& stream);
  ncclResult_t poll();
  /// What a blocking call does: polls until nothing is in progress, or until the abort.
  ncclResult_t block(Lock& lock);
  void abort();

 private:
  struct Launch {
    std::shared_ptr<Exchange> exchange;
    Stream* stream;
    bool polled = false;
  };

  void check_members();
  void queue_kernel(const Launch& launch);
  Progress run_kernel(Exchange& exchange);
  void keep_moving();
  void fail(ncclResult_t error, const std::string& message);

  std::shared_ptr<Fabric> fabric_;
  int rank_ = 0;
  int rank_count_ = 0;
  int gpu_ = 0;
  ncclResult_t state_ = ncclInProgress;
  bool is_blocking_ = false;
  bool is_stalled_ = false;
  bool aborted_ = false;
  std::optional<Launch> late_;
  Marker last_kernel_;
};

bool has_stalled_kernel(int gpu);

/// As in NCCL, there is one for the whole process.
const char* last_nccl_error();

}  // namespace lockstep::stand_in
