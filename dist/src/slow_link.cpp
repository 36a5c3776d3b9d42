#include "lockstep/dist/slow_link.h"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>

#include "lockstep/internal/check.h"

#include "deadline.h"
#include "tree.h"

namespace lockstep::dist {

using internal::Seconds;
using Kind = Operation::Kind;
using lockstep::internal::require;

namespace {

/// With virtual ranks, some ranks hand in more terms than others, and all wait for the slowest.
size_t most_terms(const Operation& all_reduce, int ranks) {
  const int virtual_ranks = all_reduce.virtual_ranks.value_or(ranks);
  size_t most = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const internal::RankRange own = internal::virtual_ranks_of(rank, ranks, virtual_ranks);
    most = std::max(most, internal::subtrees_in(own, virtual_ranks).size());
  }
  return most;
}

}  // namespace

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
  const double peers = size() - 1;
  double rounds = 1;
  double copies = peers;
  if (operation.kind == Kind::send || operation.kind == Kind::receive) copies = 1;
  if (operation.kind == Kind::reduce_scatter) copies = peers / size();
  if (operation.kind == Kind::all_reduce) {
    // Each peer gets its slice of this rank's terms, and then this rank's slice of the sum.
    rounds = 2;
    copies = static_cast<double>(most_terms(operation, size()) + 1) * peers / size();
  }
  const double bytes =
      operation.tensor.defined() ? copies * static_cast<double>(operation.tensor.nbytes()) : 0;
  return rounds * options_.latency + Seconds(bytes * 8 / (options_.megabits_per_second * 1e6));
}

}  // namespace lockstep::dist
