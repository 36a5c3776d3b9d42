#include "watch/diagnosis.h"

#include <algorithm>
#include <vector>

#include "name_ranks.h"

namespace lockstep::dist::internal {
namespace {

using Phase = Report::Phase;
using Ranks = std::span<const Sighting>;

template <typename Condition>
const Sighting* first(Ranks ranks, const Condition& condition) {
  const auto found = std::ranges::find_if(ranks, condition);
  return found == ranks.end() ? nullptr : &*found;
}

bool is_running(const Sighting& rank) {
  return rank.report.phase == Phase::running;
}

/// A rank that leaves in any orderly way says so first, so whoever merely noticed is never named.
std::optional<Fault> find_killed(Ranks ranks) {
  const auto* killed =
      first(ranks, [](const Sighting& rank) { return rank.has_hung_up && is_running(rank); });
  if (killed == nullptr) return std::nullopt;
  return Fault{
      fmt::format("lost the connection to rank {} (killed, crashed or cut off)", killed->rank), 0};
}

/// No rank finishes a collective that another calls differently, so they all come to a halt in it.
std::optional<Fault> find_difference(Ranks ranks, const Sighting& front) {
  const Report& call = front.report;
  const auto differs = [&](int rank, const std::string& deed) {
    return Fault{fmt::format("collective {} differs: rank {} called {}, rank {} {}", call.started,
                             front.rank, call.operation, rank, deed),
                 2};
  };
  for (const Sighting& other : ranks) {
    const Report& report = other.report;
    if (report.started == call.started && report.operation != call.operation) {
      return differs(other.rank, "called " + report.operation);
    }
    if (report.phase == Phase::left && report.finished < call.started && &other != &front) {
      return differs(other.rank, "left the group");
    }
  }
  return std::nullopt;
}

std::optional<Fault> find_failed(Ranks ranks, const Sighting& front) {
  const auto* failed =
      first(ranks, [](const Sighting& rank) { return rank.report.phase == Phase::failed; });
  if (failed == nullptr) return std::nullopt;
  // The others may be about to throw the same error, which tells the user more than we can.
  const bool is_missed = front.report.started > failed->report.finished;
  return Fault{fmt::format("lost the connection to rank {} (it failed with an error of its own)",
                           failed->rank),
               is_missed ? 0 : beats_per_second};
}

std::optional<Fault> find_complaint(Ranks ranks) {
  const auto* rank =
      first(ranks, [](const Sighting& one) { return !one.report.complaint.empty(); });
  if (rank == nullptr) return std::nullopt;
  return Fault{fmt::format("{}, on rank {}", rank->report.complaint, rank->rank), beats_per_second};
}

/// The first of the running ranks that have come furthest.
const Sighting& front_of(Ranks ranks) {
  return *std::ranges::max_element(
      ranks, {}, [](const Sighting& rank) { return is_running(rank) ? rank.report.started : -1; });
}

}  // namespace

std::optional<Fault> find_fault(Ranks ranks) {
  const Sighting& front = front_of(ranks);
  if (!is_running(front)) return std::nullopt;
  if (auto fault = find_killed(ranks)) return fault;
  if (auto fault = find_failed(ranks, front)) return fault;
  if (auto fault = find_difference(ranks, front)) return fault;
  return find_complaint(ranks);
}

std::string find_holdup(Ranks ranks) {
  const int64_t latest = front_of(ranks).report.started;
  std::vector<int> silent;
  std::vector<int> late;
  for (const Sighting& rank : ranks) {
    if (!is_running(rank)) continue;
    if (rank.silent_beats > beats_per_second) silent.push_back(rank.rank);
    // A rank that is still in an earlier collective is itself waiting for somebody.
    const Report& report = rank.report;
    if (report.started < latest && report.finished == report.started) late.push_back(rank.rank);
  }
  if (!silent.empty()) return name_ranks(silent) + " (silent: frozen or cut off)";
  if (late.empty()) return {};
  return fmt::format("{} (yet to call collective {})", name_ranks(late), latest);
}

}  // namespace lockstep::dist::internal
