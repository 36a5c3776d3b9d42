#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep::dist::internal {

/// Where a rank stands. It is the watch's only message, and each replaces the one before.
struct Report {
  enum class Phase {
    running,
    left,    ///< Its group was destroyed.
    failed,  ///< The same, by an exception.
  };

  Phase phase = Phase::running;
  int64_t started = 0;      ///< The number of its latest collective. The first is 1.
  int64_t finished = 0;     ///< The same or one less.
  std::string operation{};  ///< The latest collective.
  std::string complaint{};  ///< An error whose cause it does not know.
  std::string holdup{};     ///< Whom the group is waiting for, and why, if it knows.
  std::string verdict{};    ///< Why the group has failed, once it has.
};

std::string encode(const Report& report);

/// Throws an Error on bytes that are no report.
Report parse_report(std::string_view bytes);

}  // namespace lockstep::dist::internal
