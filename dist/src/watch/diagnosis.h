#pragma once

#include <optional>
#include <span>
#include <string>

#include "deadline.h"
#include "watch/report.h"

/// From the ranks' reports to who is at fault. No clock and no socket is involved.
namespace lockstep::dist::internal {

/// Every rank reports once per beat. The watch counts beats and not seconds, so that a job which
/// was suspended as a whole blames nobody when it wakes.
constexpr Seconds beat{0.2};
constexpr int beats_per_second = 5;

/// What is known of a rank.
struct Sighting {
  int rank = 0;
  Report report{};
  int silent_beats = 0;
  bool has_hung_up = false;
};

struct Fault {
  std::string cause;
  int beats_to_wait;  ///< For the other ranks' reports, which may tell more.
};

/// What keeps the group from ever going on, if anything. `ranks` are in order.
std::optional<Fault> find_fault(std::span<const Sighting> ranks);

/// Whom the others would have to wait for, such as "rank 2 (silent: frozen or cut off)". Mostly
/// that passes, so it means something only when it lasts. Empty if there is nobody.
std::string find_holdup(std::span<const Sighting> ranks);

}  // namespace lockstep::dist::internal
