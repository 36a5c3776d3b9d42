#pragma once

#include <string>
#include <utility>
#include <vector>

#include "report/study/trial.h"

namespace lockstep::train::report {

/// Runs that differ only in the seed.
struct Group {
  /// Only those in which groups differ. Every group has the same names, in the same order.
  std::vector<std::pair<std::string, TypedSetting>> settings{};
  Text validation_set{};  ///< Its fingerprint. Scores on different sets cannot be compared.
  std::vector<Trial> counted{};
  std::vector<Trial> left_out{};
};

/// Every trial is in one group.
std::vector<Group> groups_of(std::vector<Trial> trials);

/// Empty if it is not on record.
Text seed_of(const Trial& trial);

}  // namespace lockstep::train::report
