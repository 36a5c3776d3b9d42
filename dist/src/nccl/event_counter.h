#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "lockstep/internal/cuda/runtime.h"

namespace lockstep::dist::internal {

/// Tells how far a stream has come, to a thread that must not call CUDA.
///
/// Even querying or destroying an event can hang, while another thread holds a lock of the driver's
/// and waits for a stuck kernel. So a thread of the counter's own does both.
class EventCounter {
 public:
  EventCounter();

  /// The event must be recorded already.
  void add(std::shared_ptr<const cuda::Event> event);

  /// How many of the events have been seen reached, in the order of adding. Throws if the GPU has
  /// failed.
  int64_t reached() const;

 private:
  void run(const std::stop_token& stop);
  bool drop_oldest_if_reached();

  mutable std::mutex mutex_;  ///< Never held during a CUDA call.
  std::condition_variable_any stopping_;
  std::deque<std::shared_ptr<const cuda::Event>> pending_;
  int64_t reached_ = 0;
  std::string failure_;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace lockstep::dist::internal
