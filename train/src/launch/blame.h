#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/outcome.h"
#include "launch/process.h"

namespace lockstep::train {

struct Failure {
  int rank = 0;
  Exit exit{};
  std::string last_error_line{};
};

/// The rank that a message says the connection to was lost.
std::optional<int> lost_rank(std::string_view message);

/// Whether the rank only noticed that another had gone.
bool is_bystander(const Failure& failure);

/// Whether the rank was asked to stop by a signal, and exited of its own accord.
bool is_clean_stop(const Failure& failure);

/// Names the failure that most likely caused the others. They are in the order that they were seen.
Outcome blame(const std::vector<Failure>& failures);

/// Adds to the `request` that the job stop what the ranks made of it: a failure on their way out,
/// which then sets the status, or else the parting words of the lowest rank that had any.
Outcome account_for_stop(const Outcome& request, std::vector<Failure> failures);

}  // namespace lockstep::train
