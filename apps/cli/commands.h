#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/picture_file.h"
#include "lockstep/train/options.h"

#include "launch/outcome.h"

namespace lockstep::cli {

struct DataOptions {
  std::string root{};
  std::string sheet = "lockstep-samples.png";
  int workers = 0;  ///< 0 means one for each core.
  data::PictureOptions pictures{};
  double val_fraction = 0;
  std::string classes_file{};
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

/// One rank of the doctor's trial of collectives. Throws if one goes wrong.
void run_trial_rank(train::Options options);

struct PredictOptions {
  std::string model;
  std::vector<std::string> paths;  ///< Of pictures, or of folders.
  std::string classes_file;
  std::string csv;
  std::optional<int> top;
  std::optional<int> image_size;
  bool json = false;
  bool invert = false;
  bool exif_orientation = false;
};

/// Prints each picture's likeliest classes. A bad picture does not hold up the others.
train::Outcome predict(const PredictOptions& options);

struct ReportOptions {
  std::vector<std::string> runs;
  std::string
      output;  ///< If empty, report.html in a lone run's folder, or else in the working one.
  std::string csv;
};

/// Draws a run, or compares a few, and sums up those that differ only in the seed.
void report(const ReportOptions& options);

/// What is not set follows from the run.
struct ReproduceOptions {
  std::string run;
  std::optional<std::string> data;
  std::optional<std::string> init_from;
  std::optional<std::string> classes;
  std::optional<int> ranks;
};

/// Trains a run again in a temporary folder, and fails if the weights differ.
train::Outcome reproduce(const ReproduceOptions& options);

inline constexpr int most_predicted_ranks = 1024;

struct ScaleOptions {
  std::string run;
  double megabits_per_second = 0;
  double latency_ms = 0;
  int ranks_per_machine = 1;
  std::string output;  ///< If empty, a file in the run's folder.
};

/// Predicts a traced run's step on more ranks and another link, as a table and a page of charts.
void scale(const ScaleOptions& options);

}  // namespace lockstep::cli
