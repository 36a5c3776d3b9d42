#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reproduce/recorded_run.h"

/// How a run and its repetition differ, in words.
namespace lockstep::cli {

/// Such as "loss was 0.5 and is now 0.6", for each figure that both have.
std::vector<std::string> changed_figures(const Figures& before, const Figures& now);

bool have_common_step(const std::vector<LoggedStep>& before, const std::vector<LoggedStep>& now);

/// Such as "step 40, where loss was 0.5 and is now 0.6".
std::optional<std::string> first_differing_step(const std::vector<LoggedStep>& before,
                                                const std::vector<LoggedStep>& now);

struct EnvironmentChanges {
  std::vector<std::string> decisive{};  ///< Those that may change the bits.
  std::vector<std::string> harmless{};
};

EnvironmentChanges changes_in(const train::Platform& before, const train::Platform& now);

}  // namespace lockstep::cli
