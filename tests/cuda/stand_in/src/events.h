#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "capture.h"
#include "streams.h"

namespace lockstep::stand_in {

struct Event {
  using Clock = std::chrono::steady_clock;

  int gpu = 0;
  bool timed = false;
  // Of the last record.
  Marker marker = {};
  std::shared_ptr<Clock::time_point> time = {};
  bool queried = false;
  std::optional<CapturedPlace> captured = {};

  /// Queues a record on a stream that is not capturing.
  void record(Stream& stream);
};

cudaEvent_t create_event(int gpu, bool timed);
void destroy_event(cudaEvent_t handle);
/// It is a violation if the handle is not a living event.
Event& event_of(const char* call, cudaEvent_t handle);

}  // namespace lockstep::stand_in
