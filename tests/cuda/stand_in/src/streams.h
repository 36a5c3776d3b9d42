#pragma once

// Queues of work, and the scheduler that runs them when the host waits.

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include <cuda_runtime_api.h>

#include "machine.h"

namespace lockstep::stand_in {

struct CaptureSequence;
struct Stream;

/// A place in a stream. One with no stream counts as reached, like an event never recorded.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;

  bool reached() const;
};

enum class Progress { blocked, partial, finished };

struct Work {
  const char* name;
  Marker after;
  /// Called until it has finished. It exposes the device memory that it needs.
  std::function<Progress()> attempt;
};

struct Stream : std::enable_shared_from_this<Stream> {
  int gpu = 0;
  bool destroyed = false;
  int late_nccl_launches = 0;  ///< Calls that answered ncclInProgress, and are not yet queued.
  uint64_t finished = 0;
  uint64_t queried_at = 0;  ///< Its end at the last cudaStreamQuery.
  std::deque<Work> queue;
  std::shared_ptr<CaptureSequence> capture;  ///< Null unless it is capturing.

  /// The place after all that is queued now.
  Marker end();
  /// Queues work that cannot block, and that uses the memory of this stream's GPU.
  void run_later(const char* name, std::function<void()> body);
  void wait_for(const Marker& marker);
  /// It is a violation if `call` may land either before or after an NCCL kernel.
  void require_settled(const char* call) const;
};

cudaStream_t create_stream(int gpu);
/// It is a violation if the handle is a default stream, or not a living one.
Stream& stream_of(const char* call, cudaStream_t handle);
/// As `stream_of`, for launching kernels: the stream must be settled, and on the current GPU.
Stream& launch_stream_of(const char* call, cudaStream_t handle);
std::vector<Marker> ends_of_all_streams();

/// Runs work, in the drain order, until `goal` is reached or nothing more can move.
bool advance_to(const Marker& goal);
/// Advances until `goal` is reached, and lets go of the lock while it is blocked.
void wait_until(Lock& lock, const Marker& goal);

}  // namespace lockstep::stand_in
