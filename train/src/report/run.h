#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "explain/sharding.h"
#include "report/text.h"

/// What the files in a run's folder say. Any of them may be absent.
namespace lockstep::train::report {

/// Stands for a figure that was not recorded, or is not finite.
inline constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

/// What validation measures besides the loss.
struct Metric {
  /// In a record of validation. A plain accuracy is recorded as a count.
  bool is_count() const { return is_accuracy && !is_balanced; }
  std::string key() const { return is_count() ? "correct_" + name : name; }

  std::string name;  ///< Never shown.
  Text label;
  bool is_accuracy = false;  ///< Or else a mean.
  bool is_balanced = false;  ///< An accuracy in which each group of samples weighs the same.
};

using Metrics = std::vector<Metric>;

struct Scores {
  /// Nothing if it was not recorded. An accuracy is a share of the samples.
  std::optional<double> of(const Metric& metric) const;

  int64_t samples = 0;
  double loss = unknown;
  std::map<std::string, double> metrics{};  ///< By their keys in the files.
};

inline constexpr std::array time_parts = {"data", "compute", "communication", "waiting", "other"};

/// A line of the metrics, or the figures at the run's end.
struct Record {
  int64_t epoch = 0;
  int64_t step = 0;
  double loss = unknown;
  double images_per_second = unknown;
  double lr = unknown;
  Scores validation{};
  bool is_simulated = false;
  std::vector<std::array<double, time_parts.size()>> seconds_by_rank{};  ///< With --explain.
  Text link_advice{};                                                    ///< The same.
  double bytes_sent_per_step = unknown;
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

/// Which of a run's weights gave the confusion matrix and the mistakes.
struct ReviewedWeights {
  Text kind{};  ///< "best", "final" or "evaluated". Empty in the files of older versions.
  int64_t epoch = 0;
  int64_t step = 0;
};

struct Mistake {
  Text name{};  ///< Of the sample.
  int64_t label = 0;
  int64_t predicted = 0;
  double probability = unknown;
  std::string thumbnail{};  ///< A JPEG file in base 64 and of bounded size, or empty.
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

struct TypedSetting {
  bool operator==(const TypedSetting&) const = default;

  Text text{};  ///< Empty for null. Equal numbers have the same text.
  bool is_number = false;
};

using TypedSettings = std::map<std::string, TypedSetting>;

struct Run {
  /// Empty if it was not given.
  Text setting(const char* key) const { return config.contains(key) ? config.at(key) : Text(); }
  bool is_evaluation() const { return setting("evaluate") == Text("true"); }
  bool is_finished() const { return !weights_sha256.empty(); }

  Text name{};  ///< The folder.
  Text app{};
  int64_t world_size = 0;  ///< 0 if only the metrics are there.
  int64_t virtual_ranks = 0;
  Settings config{};
  TypedSettings typed_config{};        ///< The same, and the settings that are null.
  std::vector<Text> local_settings{};  ///< The keys that decide no result, if that is on record.
  Settings environment{};
  Text simulated_link{};
  // A run whose details name neither is a classifier of images.
  Text sample_noun{"images"};
  Metrics metrics{{"top1", Text("top-1"), true}, {"top5", Text("top-5"), true}};

  Record outcome{};  ///< Of an unfinished run, the latest figures.
  Scores validation_tta{};
  Text weights_sha256{};
  Text command{};
  std::vector<Text> caveats{};
  std::vector<Text> warnings{};

  std::vector<Record> steps{};
  std::vector<Record> epochs{};
  std::optional<Sharding> sharding{};
  std::vector<Bucket> buckets{};
  std::vector<Text> classes{};
  std::vector<ConfusionCell> confusion{};
  ReviewedWeights reviewed{};
  std::vector<Mistake> mistakes{};
  std::map<int64_t, std::vector<TraceEvent>> trace{};  ///< By step.
  Text link_of_trace{};                                ///< A resume may have changed it since.
};

using Runs = std::vector<Run>;

bool holds_run(const std::filesystem::path& folder);

enum class Trace { read, skip };

/// Throws an InputError that names the folder or the file at fault.
Run read_run(const std::filesystem::path& folder, Trace trace = Trace::read);

}  // namespace lockstep::train::report
