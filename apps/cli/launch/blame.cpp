#include "launch/blame.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "launch/signals.h"

namespace lockstep::cli {
namespace {

std::string describe(const Failure& failure) {
  const auto& [rank, exit, line] = failure;
  if (exit.signal != 0) {
    // The line may be old and beside the point, so it is not given as the reason.
    return fmt::format("rank {} was killed by {}{}{}", rank, describe_signal(exit.signal),
                       line.empty() ? "" : "; its last message was: ", line);
  }
  return fmt::format("rank {} exited with status {}{}{}", rank, exit.status,
                     line.empty() ? "" : ": ", line);
}

}  // namespace

bool is_bystander(const Failure& failure) {
  return failure.exit.status == status_failed &&
         failure.last_error_line.find("lost the connection to rank") != std::string::npos;
}

Outcome blame(const std::vector<Failure>& failures) {
  // Losing a peer ends a rank with status 1, so any other end is more likely to be the cause.
  const auto innocence = [](const Failure& failure) {
    return std::pair(failure.exit.status == status_failed, is_bystander(failure));
  };
  const Failure& culprit = *std::ranges::min_element(failures, {}, innocence);
  return {.status = culprit.exit.status, .cause = describe(culprit)};
}

}  // namespace lockstep::cli
