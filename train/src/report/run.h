#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/text.h"

/// What the files in a run's folder say. Any of them may be absent.
namespace lockstep::train::report {

/// Stands for a figure that was not recorded, or is not finite.
inline constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

struct Scores {
  int64_t samples = 0;
  int64_t correct = 0;
  double top1 = unknown;  ///< As a share of the samples.
  double top5 = unknown;
  double loss = unknown;
};

/// A line of the metrics, or the figures at the run's end.
struct Record {
  int64_t epoch = 0;
  int64_t step = 0;
  double loss = unknown;
  double images_per_second = unknown;
  double lr = unknown;
  Scores validation{};
  bool is_simulated = false;
};

inline constexpr std::array time_parts = {"data", "compute", "communication", "waiting", "other"};

struct TimeSplit {
  int64_t epoch = 0;
  std::vector<std::array<double, time_parts.size()>> seconds_by_rank{};
};

/// How one epoch's samples were dealt to the virtual ranks.
struct Sharding {
  int64_t epoch = 0;
  int64_t samples = 0;
  int64_t samples_per_rank = 0;
  int64_t batch_size = 0;
  int64_t left_out = 0;
  std::vector<int64_t> repeated{};
  std::vector<std::vector<int64_t>> first_samples{};  ///< Of the first ranks.
  std::vector<int64_t> rank_of_sample{};              ///< For the first samples. -1 is no rank.
};

struct Bucket {
  int64_t bytes = 0;
  std::vector<Text> parameters{};
};

struct ConfusionCell {
  int64_t label = 0;
  int64_t predicted = 0;
  int64_t count = 0;
};

struct TraceEvent {
  int64_t rank = 0;
  std::string category{};
  Text name{};
  double begin = 0;  ///< In seconds.
  double end = 0;
  int64_t bytes = 0;
};

using Settings = std::map<std::string, Text>;

struct Run {
  /// Empty if it was not given.
  Text setting(const std::string& key) const;
  bool is_evaluation() const { return setting("evaluate") == Text("true"); }
  bool is_finished() const { return !weights_sha256.empty(); }
  /// With five classes or fewer it is always 100%.
  bool has_useful_top5() const { return classes.empty() || classes.size() > 5; }

  Text name{};  ///< The folder.
  Text app{};
  int64_t world_size = 0;  ///< 0 if only the metrics are there.
  int64_t virtual_ranks = 0;
  Settings config{};
  Settings environment{};
  Text simulated_link{};

  Record outcome{};  ///< Of an unfinished run, the latest figures.
  Text weights_sha256{};
  Text command{};
  std::vector<Text> caveats{};

  std::vector<Record> steps{};
  std::vector<Record> epochs{};
  TimeSplit time{};  ///< Of the last epoch that has one.
  std::optional<Sharding> sharding{};
  std::vector<Bucket> buckets{};
  std::vector<Text> classes{};
  std::vector<ConfusionCell> confusion{};
  std::map<int64_t, std::vector<TraceEvent>> trace{};  ///< By step.
  Text link_of_trace{};                                ///< A resume may have changed it since.
};

using Runs = std::vector<Run>;

bool holds_run(const std::filesystem::path& folder);

/// Throws an InputError that names the folder or the file at fault.
Run read_run(const std::filesystem::path& folder);

}  // namespace lockstep::train::report
