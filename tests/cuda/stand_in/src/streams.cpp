#include "streams.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <unistd.h>

#include "faults.h"
#include "gpus.h"
#include "memory.h"

namespace lockstep::stand_in {
namespace {

struct Scheduler {
  /// Oldest first. None is ever removed, so that a stale handle cannot name a newer stream.
  std::vector<std::shared_ptr<Stream>> streams;
  uint64_t random_state = 1;
};

Scheduler& scheduler() {
  return immortal<Scheduler>();
}

size_t random_below(size_t limit) {
  uint64_t& state = scheduler().random_state;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (state >> 33) % limit;
}

/// Tries the work at the front of a stream, and says whether anything moved.
bool step(Stream& stream) {
  if (stream.queue.empty() || !stream.queue.front().after.reached()) return false;
  const Work& work = stream.queue.front();
  const RunningOnGpu running(work.name);
  const Progress progress = work.attempt ? work.attempt() : Progress::finished;
  if (progress == Progress::finished) {
    stream.queue.pop_front();
    ++stream.finished;
  }
  return progress != Progress::blocked;
}

/// The stream that must move before `goal` can come nearer.
Stream& bottleneck_of(const Marker& goal) {
  const Marker* needed = &goal;
  while (!needed->stream->queue.front().after.reached()) {
    needed = &needed->stream->queue.front().after;
  }
  return *needed->stream;
}

bool step_in_drain_order(const Marker& goal) {
  const auto& streams = scheduler().streams;
  const auto moves = [](const std::shared_ptr<Stream>& stream) { return step(*stream); };
  const Drain drain = current_settings().drain;
  if (drain == Drain::newest_first) return std::ranges::any_of(std::views::reverse(streams), moves);
  if (goal.reached()) return false;
  if (drain == Drain::needed) return step(bottleneck_of(goal));

  const size_t first = drain == Drain::shuffled ? random_below(streams.size()) : 0;
  const auto middle = streams.begin() + static_cast<ptrdiff_t>(first);
  return std::any_of(middle, streams.end(), moves) || std::any_of(streams.begin(), middle, moves);
}

}  // namespace

bool Marker::reached() const {
  return !stream || stream->finished >= position;
}

Marker Stream::end() {
  return {shared_from_this(), finished + queue.size()};
}

void Stream::run_later(const char* name, std::function<void()> body) {
  auto attempt = [this, body = std::move(body)] {
    expose_memory(gpu);
    body();
    return Progress::finished;
  };
  queue.push_back({name, {}, std::move(attempt)});
}

void Stream::wait_for(const Marker& marker) {
  if (!marker.reached()) queue.push_back({"a wait", marker, nullptr});
}

void Stream::require_settled(const char* call) const {
  if (late_nccl_launches == 0) return;
  violation(
      "%s on a stream whose NCCL call is still in progress, and may be queued after it: poll "
      "ncclCommGetAsyncError to ncclSuccess first",
      call);
}

cudaStream_t create_stream(int gpu) {
  const auto& stream = scheduler().streams.emplace_back(std::make_shared<Stream>());
  stream->gpu = gpu;
  return reinterpret_cast<cudaStream_t>(stream.get());
}

Stream& stream_of(const char* call, cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
    violation("%s on the default stream", call);
  }
  for (const auto& stream : scheduler().streams) {
    if (stream.get() == reinterpret_cast<Stream*>(handle) && !stream->destroyed) return *stream;
  }
  violation("%s on a stream that was destroyed, or never made", call);
}

Stream& launch_stream_of(const char* call, cudaStream_t handle) {
  Stream& stream = stream_of(call, handle);
  if (stream.gpu != current_gpu()) {
    violation("%s on a stream of GPU %d, while this thread's current GPU is %d", call, stream.gpu,
              current_gpu());
  }
  stream.require_settled(call);
  return stream;
}

std::vector<Marker> ends_of_all_streams() {
  std::vector<Marker> ends;
  for (const auto& stream : scheduler().streams) {
    if (!stream->queue.empty()) ends.push_back(stream->end());
  }
  return ends;
}

bool advance_to(const Marker& goal) {
  while (step_in_drain_order(goal)) {
  }
  hide_memory();
  return goal.reached();
}

void wait_until(Lock& lock, const Marker& goal) {
  // Only another rank can end the block, and it may be competing for this core.
  for (unsigned pause_us = 20; !advance_to(goal); pause_us = std::min(2 * pause_us, 1000U)) {
    lock.unlock();
    usleep(pause_us);
    lock.lock();
  }
}

}  // namespace lockstep::stand_in
