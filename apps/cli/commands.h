#pragma once

#include <string>
#include <vector>

#include "lockstep/data/picture_file.h"

#include "launch/outcome.h"

namespace lockstep::cli {

struct DataOptions {
  std::string root{};
  std::string sheet = "lockstep-samples.png";
  int workers = 0;  ///< 0 means one for each core.
  data::PictureOptions pictures{};
};

/// Reads every picture of a data set as training would, and reports all that would stop a run.
train::Outcome check_data(const DataOptions& options);

struct DoctorOptions {
  bool skip_operations = false;
  bool skip_collectives = false;
};

/// Lists what the machine has, checks that it computes correctly, and says how to mend what does
/// not. Having no GPU is not a failure.
train::Outcome doctor(const DoctorOptions& options);

/// What one rank of the doctor's trial of collectives is told on its command line.
struct TrialRank {
  std::string folder;  ///< Where the ranks meet.
  bool on_gpu = false;
  bool over_nccl = false;
};

/// Joins the group that RANK and WORLD_SIZE describe, and throws if a collective goes wrong.
void run_trial_rank(const TrialRank& trial);

struct PredictOptions {
  std::string model;
  std::vector<std::string> pictures;
  std::string classes_file;
  int top = 5;
  bool json = false;
  bool exif_orientation = false;
};

/// Prints each picture's likeliest classes. A bad picture does not hold up the others.
train::Outcome predict(const PredictOptions& options);

}  // namespace lockstep::cli
