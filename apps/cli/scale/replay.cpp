#include "scale/replay.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

namespace lockstep::cli {
namespace {

using train::report::TraceEvent;
using Events = std::vector<TraceEvent>;

/// A collective that begins this soon after the one before has been waiting for it.
constexpr double longest_handover = 100e-6;

constexpr std::string_view wait_prefix = "wait for ";

/// Why a trace allows no prediction.
struct Unusable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

bool mentions(const TraceEvent& event, std::string_view words) {
  return event.name.bytes().find(words) != std::string::npos;
}

[[noreturn]] void refuse_call(const TraceEvent& event) {
  throw Unusable(fmt::format("only all-reduces and all-gathers are modelled, and a step has \"{}\"",
                             internal::escape_controls(event.name.shortened(100).bytes())));
}

TracedCollective collective_of(const TraceEvent& event) {
  using Kind = dist::Operation::Kind;
  if (mentions(event, " virtual ranks)")) {
    throw Unusable(
        "it has more virtual ranks than ranks, so more ranks would each compute less; trace it "
        "without --virtual-ranks");
  }
  if (mentions(event, "all_reduce(")) return {Kind::all_reduce, event.bytes, false};
  if (!mentions(event, "all_gather(")) refuse_call(event);
  return {Kind::all_gather, event.bytes, mentions(event, "optimizer shards: ")};
}

/// One rank's events in a step.
class RankTimeline {
 public:
  explicit RankTimeline(Events events) {
    std::ranges::sort(events, {},
                      [](const TraceEvent& one) { return std::pair(one.begin, one.end); });
    begin_ = events.front().begin;
    end_ = std::ranges::max(events, {}, &TraceEvent::end).end;
    std::map<std::string, std::deque<TraceEvent>> waits_by_name;
    for (const TraceEvent& event : events) {
      // Only ranks with an unused parameter record these few bytes.
      if (event.category == "collective" && !mentions(event, "used parameters: "))
        collectives_.push_back(event);
      if (event.category != "wait") continue;
      if (mentions(event, " send(") || mentions(event, " receive(")) refuse_call(event);
      waits_by_name[event.name.bytes()].push_back(event);
    }
    for (const TraceEvent& collective : collectives_) {
      auto& waits = waits_by_name[std::string(wait_prefix) + collective.name.bytes()];
      if (waits.empty()) throw Unusable("its trace has a collective that no rank waits for");
      waits_.push_back(waits.front());
      waits.pop_front();
    }
    find_idle_times();
  }

  std::vector<TracedCollective> collectives() const {
    std::vector<TracedCollective> all(collectives_.size());
    std::ranges::transform(collectives_, all.begin(), collective_of);
    return all;
  }

  RankWork work() const {
    RankWork work{.seconds = work_until(end_)};
    for (size_t i = 0; i < collectives_.size(); ++i) {
      const TraceEvent& collective = collectives_[i];
      const TraceEvent& wait = waits_[i];
      work.calls.push_back(
          {.began = work_until(collective.begin),
           .needed = work_until(collective.end > wait.begin ? collective.end : wait.end),
           .was_queued = i > 0 && collective.begin - collectives_[i - 1].end < longest_handover});
    }
    return work;
  }

 private:
  struct Interval {
    double begin;
    double end;
  };

  /// After backward, a wait's span includes a hook's computing. So a rank counts as idle only while
  /// the collective that it waits for is under way, or an earlier one.
  void find_idle_times() {
    for (size_t i = 0; i < waits_.size(); ++i) {
      for (const TraceEvent& collective : collectives_ | std::views::take(i + 1)) {
        const Interval both{std::max(waits_[i].begin, collective.begin),
                            std::min(waits_[i].end, collective.end)};
        if (both.begin < both.end) idle_.push_back(both);
      }
    }
  }

  double work_until(double time) const {
    double seconds = time - begin_;
    for (const auto& [begin, end] : idle_) seconds -= std::clamp(time, begin, end) - begin;
    return seconds;
  }

  double begin_;
  double end_;
  Events collectives_;
  Events waits_;  ///< One for each of them.
  std::vector<Interval> idle_;
};

TracedStep step_of(const Events& events) {
  std::map<int64_t, Events> by_rank;
  for (const TraceEvent& event : events) by_rank[event.rank].push_back(event);
  if (by_rank.size() == 1) {
    throw Unusable(
        "one rank sends nothing, so its trace does not show when the buckets are ready; trace two "
        "ranks or more");
  }
  TracedStep step;
  for (const auto& [rank, own] : by_rank) {
    const RankTimeline timeline(own);
    if (step.ranks.empty()) step.collectives = timeline.collectives();
    if (timeline.collectives() != step.collectives)
      throw Unusable("the ranks in its trace differ in their collectives");
    step.ranks.push_back(timeline.work());
  }
  if (step.collectives.empty()) throw Unusable("its trace has a step without collectives");
  return step;
}

/// When the rank gets this far in its work, if the first collectives end at `ends`.
double time_at(double work, const RankWork& rank, const std::vector<double>& ends) {
  // The clock stands still in a wait, but for rounding.
  constexpr double slack = 1e-9;
  double time = work;
  for (size_t i = 0; i < ends.size(); ++i) {
    const double since = work - rank.calls[i].needed;
    if (since > -slack) time = std::max(time, ends[i] + since);
  }
  return time;
}

double step_seconds(const TracedStep& step, const CollectiveSeconds& seconds_of, Queued queued) {
  std::vector<double> ends;
  for (const TracedCollective& collective : step.collectives) {
    double start = ends.empty() ? 0 : ends.back();
    for (const RankWork& rank : step.ranks) {
      const RankWork::Call& call = rank.calls[ends.size()];
      if (!call.was_queued || queued == Queued::ready_when_it_began)
        start = std::max(start, time_at(call.began, rank, ends));
    }
    ends.push_back(start + seconds_of(collective));
  }
  double seconds = ends.back();
  for (const RankWork& rank : step.ranks)
    seconds = std::max(seconds, time_at(rank.seconds, rank, ends));
  return seconds;
}

}  // namespace

std::vector<TracedStep> steps_to_replay(const train::report::Run& run) try {
  if (run.trace.empty()) throw Unusable("it has no trace; train two ranks or more with --trace");
  if (!run.link_of_trace.empty()) {
    throw Unusable(
        "a simulated link held its buckets up, which hides when they were ready; trace it without "
        "the --simulated flags");
  }
  if (run.trace.size() == 1)
    throw Unusable("its trace has only the first step, which warms up; trace two steps or more");
  std::vector<TracedStep> steps;
  for (const auto& [number, events] : run.trace | std::views::drop(1))
    steps.push_back(step_of(events));
  return steps;
} catch (const Unusable& cause) {
  internal::reject("cannot predict from {}: {}", internal::escape_controls(run.name.bytes()),
                   cause.what());
}

double median_step_seconds(const std::vector<TracedStep>& steps,
                           const CollectiveSeconds& seconds_of, Queued queued) {
  std::vector<double> all(steps.size());
  std::ranges::transform(steps, all.begin(), [&](const TracedStep& step) {
    return step_seconds(step, seconds_of, queued);
  });
  std::ranges::sort(all);
  return (all[(all.size() - 1) / 2] + all[all.size() / 2]) / 2;
}

}  // namespace lockstep::cli
