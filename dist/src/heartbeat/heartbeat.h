#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep::dist::internal {

/// Where a rank stands. It is the monitor's only message, and each replaces the one before.
struct Heartbeat {
  enum class Phase {
    running,
    left,    ///< Its group was destroyed.
    failed,  ///< The same, by an exception.
  };

  Phase phase = Phase::running;
  int64_t started = 0;          ///< The number of its latest collective. The first is 1.
  int64_t finished = 0;         ///< The same or one less.
  std::string operation{};      ///< The latest collective.
  std::string local_error{};    ///< An error whose cause it does not know.
  std::string stragglers{};     ///< Whom the group is waiting for, and why, if it knows.
  std::string group_error{};    ///< Why the group has failed, once it has.
  std::string connection{};     ///< The one that it is making at the start, as both ends name it.
  std::string stall{};          ///< What it does with a file that does not answer.
  bool is_downloading = false;  ///< Rank 0 says so for any rank.
};

std::string encode(const Heartbeat& heartbeat);

/// Throws an Error on bytes that are no heartbeat.
Heartbeat parse_heartbeat(std::string_view bytes);

}  // namespace lockstep::dist::internal
