#pragma once

#include <optional>
#include <span>
#include <string>

#include "deadline.h"
#include "heartbeat/heartbeat.h"

/// From the ranks' heartbeats to who is at fault. No clock and no socket is involved.
namespace lockstep::dist::internal {

/// Each rank sends a heartbeat per beat. The monitor counts beats and not seconds, so that a job
/// which was suspended as a whole blames nobody when it wakes.
constexpr Seconds beat{0.2};
constexpr int beats_per_second = 5;

constexpr const char* advice_on_connections =
    "ranks must reach each other on any TCP port, so check firewalls and GLOO_SOCKET_IFNAME";

/// What is known of a rank.
struct RankStatus {
  int rank = 0;
  Heartbeat heartbeat{};
  int silent_beats = 0;
  bool is_disconnected = false;
};

struct Fault {
  std::string cause;
  int beats_to_wait;  ///< For the other ranks' heartbeats, which may tell more.
};

/// What keeps the group from ever going on, if anything. `ranks` are in order.
std::optional<Fault> find_fault(std::span<const RankStatus> ranks);

/// Whether a rank is downloading, and nothing else holds the group up.
bool awaits_download(std::span<const RankStatus> ranks);

/// Whom the others would have to wait for, such as "rank 2 (silent: frozen or cut off)". Mostly
/// that passes, so it means something only when it lasts. Empty if there is nobody.
std::string find_stragglers(std::span<const RankStatus> ranks);

}  // namespace lockstep::dist::internal
