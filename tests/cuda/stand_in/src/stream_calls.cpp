// The runtime's calls about streams and events.

#include <chrono>
#include <utility>

#include "capture.h"
#include "events.h"
#include "gpus.h"
#include "machine.h"
#include "nccl_communicator.h"
#include "streams.h"

namespace lockstep::stand_in {
namespace {

Event& event_after_stall(Lock& lock, const char* call, cudaEvent_t handle) {
  while (has_stalled_kernel(event_of(call, handle).gpu)) pause_unlocked(lock);
  return event_of(call, handle);
}

/// A captured event stands for nodes of a graph, so the host cannot ask about it.
cudaError_t check_not_captured(const Event& event) {
  return event.captured ? event.captured->sequence->invalidate(cudaErrorCapturedEvent)
                        : cudaSuccess;
}

cudaError_t check_event_wait(const Event& event) {
  return event.captured ? check_not_captured(event) : check_unsafe_call();
}

/// One query must not pass for a wait, but a loop of them must end.
cudaError_t query(const Marker& marker, bool is_repeated) {
  count_event_query();
  if (is_repeated && !marker.reached()) advance_to(marker);
  return marker.reached() ? cudaSuccess : remember(cudaErrorNotReady);
}

cudaError_t wait_for_event(Stream& stream, cudaEvent_t handle, bool is_external) {
  const Event& event = event_of("cudaStreamWaitEvent", handle);
  if (is_external) {
    if (!stream.capture) return cudaErrorIllegalState;
    return capture_node(stream, {.kind = Node::Kind::wait_for_event, .event = handle});
  }
  if (event.captured) return join_capture(stream, *event.captured);
  if (stream.capture) {
    return stream.capture->invalidated
               ? cudaErrorStreamCaptureInvalidated
               : stream.capture->invalidate(cudaErrorStreamCaptureIsolation);
  }
  stream.wait_for(event.marker);
  return cudaSuccess;
}

cudaError_t record_on_stream(Stream& stream, cudaEvent_t handle, bool is_external) {
  Event& event = event_of("cudaEventRecord", handle);
  if (event.gpu != stream.gpu) {
    violation("cudaEventRecord of an event of GPU %d on a stream of GPU %d", event.gpu, stream.gpu);
  }
  stream.require_settled("cudaEventRecord");
  if (!stream.capture) {
    if (is_external) return cudaErrorIllegalState;
    event.record(stream);
    return cudaSuccess;
  }
  if (is_external) return capture_node(stream, {.kind = Node::Kind::record_event, .event = handle});
  if (stream.capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  event.captured = captured_place(stream);
  return cudaSuccess;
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
  if (stream.capture) violation("cudaStreamDestroy on a capturing stream");
  stream.destroyed = true;  // What it has queued still runs.
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  Lock lock = lock_machine();
  Stream& stream = stream_of("cudaStreamSynchronize", handle);
  stream.require_settled("cudaStreamSynchronize");
  if (const cudaError_t error = check_host_wait(stream); error != cudaSuccess)
    return remember(error);
  count_host_wait();
  wait_until(lock, stream.end());
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  const Lock lock = lock_machine();
  Stream& stream = stream_of("cudaStreamQuery", handle);
  if (const cudaError_t error = check_host_wait(stream); error != cudaSuccess)
    return remember(error);
  const Marker end = stream.end();
  return query(end, std::exchange(stream.queried_at, end.position) == end.position);
}

cudaError_t cudaDeviceSynchronize() {
  Lock lock = lock_machine();
  if (const cudaError_t error = start_context(); error != cudaSuccess) return error;
  if (const cudaError_t error = check_none_capturing(current_gpu()); error != cudaSuccess) {
    return remember(error);
  }
  if (const cudaError_t error = check_unsafe_call(); error != cudaSuccess) return remember(error);
  count_host_wait();
  for (const Marker& end : ends_of_all_streams()) {
    if (end.stream->gpu == current_gpu()) wait_until(lock, end);
  }
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  const Lock lock = lock_machine();
  if (flags > cudaEventWaitExternal) violation("cudaStreamWaitEvent with flags %u", flags);
  return remember(wait_for_event(stream_of("cudaStreamWaitEvent", stream), event,
                                 flags == cudaEventWaitExternal));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const Lock lock = lock_machine();
  if (const cudaError_t error = start_context(); error != cudaSuccess) return error;
  if ((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) != 0) {
    violation("cudaEventCreateWithFlags with flags %u", flags);
  }
  *event = create_event(current_gpu(), (flags & cudaEventDisableTiming) == 0);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  Lock lock = lock_machine();
  event_after_stall(lock, "cudaEventDestroy", event);
  destroy_event(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  const Lock lock = lock_machine();
  if (flags > cudaEventRecordExternal) violation("cudaEventRecordWithFlags with flags %u", flags);
  return remember(record_on_stream(stream_of("cudaEventRecord", stream), event,
                                   flags == cudaEventRecordExternal));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  Lock lock = lock_machine();
  Event& event = event_after_stall(lock, "cudaEventQuery", handle);
  if (const cudaError_t error = check_event_wait(event); error != cudaSuccess)
    return remember(error);
  return query(event.marker, std::exchange(event.queried, true));
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  Lock lock = lock_machine();
  const Event& event = event_of("cudaEventSynchronize", handle);
  if (const cudaError_t error = check_event_wait(event); error != cudaSuccess)
    return remember(error);
  const Marker marker = event.marker;  // Another thread may destroy the event during the wait.
  count_host_wait();
  wait_until(lock, marker);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Lock lock = lock_machine();
  const Event& first = event_of("cudaEventElapsedTime", start);
  const Event& last = event_of("cudaEventElapsedTime", end);
  for (const Event* event : {&first, &last}) {
    if (const cudaError_t error = check_not_captured(*event); error != cudaSuccess)
      return remember(error);
  }
  if (!first.timed || !last.timed || !first.time || !last.time || first.gpu != last.gpu) {
    violation("cudaEventElapsedTime needs two recorded events of one GPU, made with timing");
  }
  if (!first.marker.reached() || !last.marker.reached()) return remember(cudaErrorNotReady);
  *milliseconds = std::chrono::duration<float, std::milli>(*last.time - *first.time).count();
  return cudaSuccess;
}

}  // extern "C"

}  // namespace lockstep::stand_in
