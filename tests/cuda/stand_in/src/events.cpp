#include "events.h"

#include "handles.h"

namespace lockstep::stand_in {
namespace {

Handles<cudaEvent_t, Event>& events() {
  return immortal<Handles<cudaEvent_t, Event>>();
}

}  // namespace

void Event::record(Stream& stream) {
  time = std::make_shared<Clock::time_point>();
  const auto stamp = [stamped = time] {
    *stamped = Clock::now();
    return Progress::finished;
  };
  stream.queue.push_back({"an event", {}, stamp});
  marker = stream.end();
  queried = false;
  captured.reset();
}

cudaEvent_t create_event(int gpu, bool timed) {
  return events().add({gpu, timed});
}

void destroy_event(cudaEvent_t handle) {
  events().remove(handle);
}

Event& event_of(const char* call, cudaEvent_t handle) {
  return events().find(call, "an event", handle);
}

}  // namespace lockstep::stand_in
