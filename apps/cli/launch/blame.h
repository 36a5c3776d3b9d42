#pragma once

#include <string>
#include <vector>

#include "launch/process.h"
#include "outcome.h"

namespace lockstep::cli {

struct Failure {
  int rank = 0;
  Exit exit{};
  std::string last_error_line{};
};

/// Whether the rank only noticed that another had gone.
bool is_bystander(const Failure& failure);

/// Names the failure that most likely caused the others. They are in the order that they were seen.
Outcome blame(const std::vector<Failure>& failures);

}  // namespace lockstep::cli
