#include "launch/blame.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/format.h>

#include "launch/signals.h"

namespace lockstep::train {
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

/// A shell that wraps a rank exits with 128 + any signal, so those of a crash must not count.
bool has_status_of_stop(const Failure& failure) {
  return asks_to_stop(signal_of_status(failure.exit.status));
}

}  // namespace

std::optional<int> lost_rank(std::string_view message) {
  constexpr std::string_view phrase = "lost the connection to rank ";
  const size_t start = message.find(phrase);
  if (start == std::string_view::npos) return std::nullopt;
  int rank = -1;
  std::from_chars(message.begin() + start + phrase.size(), message.end(), rank);
  return rank < 0 ? std::nullopt : std::optional(rank);
}

bool is_bystander(const Failure& failure) {
  return failure.exit.status == status_failed && lost_rank(failure.last_error_line);
}

bool is_clean_stop(const Failure& failure) {
  return failure.exit.signal == 0 && has_status_of_stop(failure);
}

Outcome blame(const std::vector<Failure>& failures) {
  // Losing a peer ends a rank with status 1, so any other end is more likely to be the cause.
  const auto likeliest_first = [](const Failure& failure) {
    return std::pair(failure.exit.status == status_failed, is_bystander(failure));
  };
  const Failure& culprit = *std::ranges::min_element(failures, {}, likeliest_first);
  return {.status = culprit.exit.status, .cause = describe(culprit)};
}

Outcome account_for_stop(const Outcome& request, std::vector<Failure> failures) {
  for (const Failure& failure : failures) {
    if (has_status_of_stop(failure) || is_bystander(failure)) continue;
    return {.status = failure.exit.status, .cause = request.cause + ", but " + describe(failure)};
  }
  std::erase_if(failures, [](const Failure& failure) {
    return !is_clean_stop(failure) || failure.last_error_line.empty();
  });
  if (failures.empty()) return request;
  const Failure& lowest = *std::ranges::min_element(failures, {}, &Failure::rank);
  return {.status = request.status,
          .cause = fmt::format("{}; rank {} said: {}", request.cause, lowest.rank,
                               lowest.last_error_line)};
}

}  // namespace lockstep::train
