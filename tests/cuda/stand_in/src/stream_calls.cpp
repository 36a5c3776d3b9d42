// The runtime's calls about streams and events.

#include <chrono>
#include <map>

#include "gpus.h"
#include "machine.h"
#include "nccl_communicator.h"
#include "streams.h"

namespace lockstep::stand_in {
namespace {

using Clock = std::chrono::steady_clock;

struct Event {
  int gpu = 0;
  bool timed = false;
  // Of the last record.
  Marker marker = {};
  std::shared_ptr<Clock::time_point> time = {};
  bool queried = false;
};

struct Events {
  std::map<uintptr_t, Event> living;
  uintptr_t last_handle = 0;
};

Event& event_of(const char* call, cudaEvent_t handle) {
  auto& living = immortal<Events>().living;
  const auto found = living.find(reinterpret_cast<uintptr_t>(handle));
  if (found == living.end()) violation("%s on an event that was destroyed, or never made", call);
  return found->second;
}

Event& event_after_stall(Lock& lock, const char* call, cudaEvent_t handle) {
  while (has_stalled_kernel(event_of(call, handle).gpu)) pause_unlocked(lock);
  return event_of(call, handle);
}

}  // namespace

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  const Lock lock = lock_machine();
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return start_context();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  const Lock lock = lock_machine();
  if (const cudaError_t error = start_context(); error != cudaSuccess) return error;
  if (flags != cudaStreamNonBlocking) violation("a stream was made without cudaStreamNonBlocking");
  *stream = create_stream(current_gpu());
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  const Lock lock = lock_machine();
  Stream& stream = stream_of("cudaStreamDestroy", handle);
  stream.require_settled("cudaStreamDestroy");
  stream.destroyed = true;  // What it has queued still runs.
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  Lock lock = lock_machine();
  Stream& stream = stream_of("cudaStreamSynchronize", handle);
  stream.require_settled("cudaStreamSynchronize");
  count_host_wait();
  wait_until(lock, stream.end());
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  const Lock lock = lock_machine();
  if (flags != cudaEventWaitDefault) violation("cudaStreamWaitEvent with flags %u", flags);
  stream_of("cudaStreamWaitEvent", stream).wait_for(event_of("cudaStreamWaitEvent", event).marker);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const Lock lock = lock_machine();
  if (const cudaError_t error = start_context(); error != cudaSuccess) return error;
  if ((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) != 0) {
    violation("cudaEventCreateWithFlags with flags %u", flags);
  }
  auto& events = immortal<Events>();
  events.living[++events.last_handle] = {current_gpu(), (flags & cudaEventDisableTiming) == 0};
  *event = reinterpret_cast<cudaEvent_t>(events.last_handle);  // NOLINT(performance-no-int-to-ptr)
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  Lock lock = lock_machine();
  event_after_stall(lock, "cudaEventDestroy", event);
  immortal<Events>().living.erase(reinterpret_cast<uintptr_t>(event));
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event_handle, cudaStream_t stream_handle) {
  const Lock lock = lock_machine();
  Event& event = event_of("cudaEventRecord", event_handle);
  Stream& stream = stream_of("cudaEventRecord", stream_handle);
  if (event.gpu != stream.gpu) {
    violation("cudaEventRecord of an event of GPU %d on a stream of GPU %d", event.gpu, stream.gpu);
  }
  stream.require_settled("cudaEventRecord");
  event.time = std::make_shared<Clock::time_point>();
  const auto stamp = [time = event.time] {
    *time = Clock::now();
    return Progress::finished;
  };
  stream.queue.push_back({"an event", {}, stamp});
  event.marker = stream.end();
  event.queried = false;
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  Lock lock = lock_machine();
  Event& event = event_after_stall(lock, "cudaEventQuery", handle);
  count_event_query();
  // One query must not pass for a wait, but a loop of them must end.
  if (event.queried && !event.marker.reached()) advance_to(event.marker);
  event.queried = true;
  return event.marker.reached() ? cudaSuccess : remember(cudaErrorNotReady);
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  Lock lock = lock_machine();
  const Marker marker = event_of("cudaEventSynchronize", handle).marker;
  count_host_wait();
  wait_until(lock, marker);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Lock lock = lock_machine();
  const Event& first = event_of("cudaEventElapsedTime", start);
  const Event& last = event_of("cudaEventElapsedTime", end);
  if (!first.timed || !last.timed || !first.time || !last.time || first.gpu != last.gpu) {
    violation("cudaEventElapsedTime needs two recorded events of one GPU, made with timing");
  }
  if (!first.marker.reached() || !last.marker.reached()) return remember(cudaErrorNotReady);
  *milliseconds = std::chrono::duration<float, std::milli>(*last.time - *first.time).count();
  return cudaSuccess;
}

}  // extern "C"

}  // namespace lockstep::stand_in
