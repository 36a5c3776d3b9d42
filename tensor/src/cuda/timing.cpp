#include "lockstep/internal/timing.h"

#include <memory>

#include <nvtx3/nvToolsExt.h>

#include "lockstep/internal/cuda/runtime.h"

namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;

/// CUDA only tells the time between two events. This one's time is known on the host too.
struct Anchor {
  explicit Anchor(Device device) : gpu(device), event(device, cuda::Event::Timing::on) {
    const cuda::Stream idle(device);
    event.record(idle);
    event.wait();
    time = Clock::now();
  }

  Device gpu;
  cuda::Event event;
  Clock::time_point time;
};

/// The clocks drift apart, and CUDA's float milliseconds grow coarse, so no anchor is used long.
std::shared_ptr<const Anchor> recent_anchor(Device gpu) {
  thread_local std::weak_ptr<const Anchor> latest;
  std::shared_ptr<const Anchor> anchor = latest.lock();
  if (!anchor || anchor->gpu != gpu || Clock::now() - anchor->time > std::chrono::seconds(1)) {
    latest = anchor = std::make_shared<Anchor>(gpu);
  }
  return anchor;
}

}  // namespace

internal::Moment cuda::moment_on(const Stream& stream) {
  const auto anchor = recent_anchor(stream.device());
  const auto event = std::make_shared<Event>(stream.device(), Event::Timing::on);
  event->record(stream);
  return [anchor, event] {
    const std::chrono::duration<double, std::milli> later(event->milliseconds_since(anchor->event));
    return anchor->time + std::chrono::round<Clock::duration>(later);
  };
}

internal::Moment internal::moment_on_gpu(Device gpu) {
  return cuda::moment_on(cuda::compute_stream(gpu));
}

void internal::push_nvtx_range(const std::string& name) {
  nvtxRangePushA(name.c_str());
}

void internal::pop_nvtx_range() {
  nvtxRangePop();
}

}  // namespace lockstep
