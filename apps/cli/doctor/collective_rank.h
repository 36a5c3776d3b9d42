#pragma once

#include <string>

namespace lockstep::cli {

/// What one rank of the doctor's trial of collectives is told on its command line.
struct TrialRank {
  std::string folder;  ///< Where the ranks meet.
  bool on_gpu = false;
  bool over_nccl = false;
};

/// Joins the group that RANK and WORLD_SIZE describe, and throws if a collective goes wrong.
void run_trial_rank(const TrialRank& trial);

}  // namespace lockstep::cli
