#include "lockstep/dist/slow_link.h"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>

#include "lockstep/dist/traffic.h"
#include "lockstep/internal/check.h"

#include "deadline.h"

namespace lockstep::dist {

using internal::Seconds;
using Kind = Operation::Kind;
using lockstep::internal::require;

/// Sleeps only while the link exists, so that a run which has failed can end at once.
class SlowLink::Sleeper {
 public:
  void sleep_for(Seconds time) {
    std::unique_lock lock(mutex_);
    closing_.wait_for(lock, std::min<Seconds>(time, std::chrono::years(1)),
                      [this] { return is_closed_; });
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    closing_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable closing_;
  bool is_closed_ = false;
};

SlowLink::SlowLink(ProcessGroup& group, const LinkOptions& options)
    : ProcessGroup(group.membership()),
      group_(group),
      options_(options),
      network_(std::make_unique<internal::Network>(size(), 1)),
      sleeper_(std::make_shared<Sleeper>()) {
  require(options.latency.count() >= 0, "SlowLink: the latency cannot be {} s",
          options.latency.count());
  require(options.megabits_per_second > 0, "SlowLink: the bandwidth cannot be {} Mbit/s",
          options.megabits_per_second);
  require(membership().backend != Backend::nccl,
          "SlowLink: NCCL's collectives run on the GPU, where it cannot slow them; use Gloo");
}

SlowLink::~SlowLink() {
  sleeper_->close();
}

Work SlowLink::start(const Operation& operation) {
  const auto travel = [sleeper = sleeper_, cost = cost_of(operation)] { sleeper->sleep_for(cost); };
  if (operation.kind == Kind::receive) {
    const auto arrive = [travel, work = group_.start(operation)] {
      work.wait();
      travel();
    };
    return Work([once = std::async(std::launch::deferred, arrive).share()] { once.get(); });
  }
  // The group's thread sleeps, so later collectives queue behind this one, as on a real link.
  Operation slowed = operation;
  slowed.on_begin = [travel, outer = operation.on_begin](const Moment& now) {
    if (outer) outer(now);
    travel();
  };
  return group_.start(slowed);
}

Seconds SlowLink::cost_of(const Operation& operation) const {
  if (size() == 1) return {};
  internal::CallSize call{.kind = operation.kind,
                          .root = operation.peer,
                          .virtual_ranks = operation.virtual_ranks.value_or(0)};
  if (operation.tensor.defined()) {
    call.bytes = operation.tensor.nbytes();
    call.element_size = size_of(operation.tensor.dtype());
  }
  return network_->traffic_of(call).time_on(options_);
}

}  // namespace lockstep::dist
