#include "heartbeat/diagnosis.h"

#include <algorithm>
#include <set>
#include <vector>

#include "name_ranks.h"

namespace lockstep::dist::internal {
namespace {

using Phase = Heartbeat::Phase;
using Ranks = std::span<const RankStatus>;

template <typename Condition>
const RankStatus* first(Ranks ranks, const Condition& condition) {
  const auto found = std::ranges::find_if(ranks, condition);
  return found == ranks.end() ? nullptr : &*found;
}

bool is_running(const RankStatus& rank) {
  return rank.heartbeat.phase == Phase::running;
}

bool is_silent(const RankStatus& rank) {
  return is_running(rank) && rank.silent_beats > beats_per_second;
}

/// A rank that leaves in any orderly way says so first, so whoever merely noticed is never named.
std::optional<Fault> find_killed(Ranks ranks) {
  const auto* killed =
      first(ranks, [](const RankStatus& rank) { return rank.is_disconnected && is_running(rank); });
  if (killed == nullptr) return std::nullopt;
  return Fault{
      fmt::format("lost the connection to rank {} (killed, crashed or cut off)", killed->rank), 0};
}

/// No rank finishes a collective that another calls differently, so they all come to a halt in it.
std::optional<Fault> find_difference(Ranks ranks, const RankStatus& furthest) {
  const Heartbeat& call = furthest.heartbeat;
  const auto differs = [&](int rank, const std::string& action) {
    return Fault{fmt::format("collective {} differs: rank {} called {}, rank {} {}", call.started,
                             furthest.rank, call.operation, rank, action),
                 2};
  };
  for (const RankStatus& other : ranks) {
    const Heartbeat& heartbeat = other.heartbeat;
    if (heartbeat.started == call.started && heartbeat.operation != call.operation) {
      return differs(other.rank, "called " + heartbeat.operation);
    }
    if (heartbeat.phase == Phase::left && heartbeat.finished < call.started &&
        &other != &furthest) {
      return differs(other.rank, "left the group");
    }
  }
  return std::nullopt;
}

std::optional<Fault> find_failed(Ranks ranks, const RankStatus& furthest) {
  const auto* failed =
      first(ranks, [](const RankStatus& rank) { return rank.heartbeat.phase == Phase::failed; });
  if (failed == nullptr) return std::nullopt;
  // The others may be about to throw the same error, which tells the user more than we can.
  const bool is_missed = furthest.heartbeat.started > failed->heartbeat.finished;
  return Fault{fmt::format("lost the connection to rank {} (it failed with an error of its own)",
                           failed->rank),
               is_missed ? 0 : beats_per_second};
}

std::optional<Fault> find_local_error(Ranks ranks) {
  const auto* rank =
      first(ranks, [](const RankStatus& one) { return !one.heartbeat.local_error.empty(); });
  if (rank == nullptr) return std::nullopt;
  return Fault{fmt::format("{}, on rank {}", rank->heartbeat.local_error, rank->rank),
               beats_per_second};
}

/// Other ranks may be waiting for these two, but only they wait for each other.
std::string find_blocked_connection(Ranks ranks) {
  std::set<std::string_view> connections;
  for (const RankStatus& rank : ranks) {
    const std::string& connection = rank.heartbeat.connection;
    if (!connection.empty() && !connections.insert(connection).second)
      return fmt::format("the connection {} ({})", connection, advice_on_connections);
  }
  return {};
}

/// The first of the running ranks that have come furthest.
const RankStatus& furthest_of(Ranks ranks) {
  return *std::ranges::max_element(ranks, {}, [](const RankStatus& rank) {
    return is_running(rank) ? rank.heartbeat.started : -1;
  });
}

}  // namespace

std::optional<Fault> find_fault(Ranks ranks) {
  const RankStatus& furthest = furthest_of(ranks);
  if (!is_running(furthest)) return std::nullopt;
  if (auto fault = find_killed(ranks)) return fault;
  if (auto fault = find_failed(ranks, furthest)) return fault;
  if (auto fault = find_difference(ranks, furthest)) return fault;
  return find_local_error(ranks);
}

bool awaits_download(Ranks ranks) {
  const auto is_downloading = [](const RankStatus& rank) {
    return is_running(rank) && rank.heartbeat.is_downloading;
  };
  const auto is_stuck = [](const RankStatus& rank) {
    return is_silent(rank) || !rank.heartbeat.stall.empty();
  };
  return std::ranges::any_of(ranks, is_downloading) && std::ranges::none_of(ranks, is_stuck);
}

std::string find_stragglers(Ranks ranks) {
  const int64_t latest = furthest_of(ranks).heartbeat.started;
  std::vector<int> silent;
  std::vector<int> late;
  for (const RankStatus& rank : ranks) {
    if (!is_running(rank)) continue;
    if (is_silent(rank)) silent.push_back(rank.rank);
    // A rank that is still in an earlier collective is itself waiting for somebody.
    const Heartbeat& heartbeat = rank.heartbeat;
    if (heartbeat.started < latest && heartbeat.finished == heartbeat.started)
      late.push_back(rank.rank);
  }
  if (!silent.empty()) return name_ranks(silent) + " (silent: frozen or cut off)";
  if (std::string blocked = find_blocked_connection(ranks); !blocked.empty()) return blocked;
  if (late.empty()) return {};
  for (const RankStatus& rank : ranks) {
    if (!rank.heartbeat.stall.empty())
      return fmt::format("rank {} (stuck {})", rank.rank, rank.heartbeat.stall);
  }
  return fmt::format("{} (yet to call collective {})", name_ranks(late), latest);
}

}  // namespace lockstep::dist::internal
