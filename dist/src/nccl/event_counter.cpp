#include "nccl/event_counter.h"

#include <chrono>
#include <exception>
#include <utility>

#include "lockstep/tensor/error.h"

namespace lockstep::dist::internal {

EventCounter::EventCounter() : thread_([this](const std::stop_token& stop) { run(stop); }) {}

void EventCounter::add(std::shared_ptr<const cuda::Event> event) {
  const std::scoped_lock lock(mutex_);
  pending_.push_back(std::move(event));
}

int64_t EventCounter::reached() const {
  const std::scoped_lock lock(mutex_);
  if (!failure_.empty()) throw Error(failure_);
  return reached_;
}

void EventCounter::run(const std::stop_token& stop) {
  try {
    while (!stop.stop_requested()) {
      if (drop_oldest_if_reached()) continue;
      std::unique_lock lock(mutex_);
      stopping_.wait_for(lock, stop, std::chrono::milliseconds(10), [] { return false; });
    }
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    failure_ = error.what();
  }
}

bool EventCounter::drop_oldest_if_reached() {
  std::shared_ptr<const cuda::Event> oldest;  // It outlives the lock, as it may be the last owner.
  std::unique_lock lock(mutex_);
  if (pending_.empty()) return false;
  oldest = pending_.front();
  lock.unlock();
  if (!oldest->is_reached()) return false;
  lock.lock();
  pending_.pop_front();
  ++reached_;
  return true;
}

}  // namespace lockstep::dist::internal
