#include "report/run.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "logging/run_folder.h"
#include "report/json_values.h"

namespace lockstep::train::report {

namespace fs = std::filesystem;
using internal::reject;

namespace {

constexpr int64_t newest_format = 1;

std::string shown(const fs::path& path) {
  return internal::escape_controls(path.string());
}

bool is_there(const fs::path& path) {
  return access(path.c_str(), F_OK) == 0;
}

Settings settings_in(const Json& object) {
  expect(object.is_object() || object.is_null(), "an object", object);
  Settings settings;
  for (const auto& [key, value] : object.items()) {
    if (value.is_primitive() && !value.is_null()) settings[key] = text_in(value);
  }
  return settings;
}

TypedSettings typed_settings_in(const Json& object) {
  TypedSettings settings;
  for (const auto& [key, value] : object.items()) {
    Text text = value.is_primitive() ? text_in(value) : Text(value.dump());
    if (value.is_number_float()) text = Text(fmt::to_string(value.get<double>()));
    settings[key] = {text, value.is_number()};
  }
  return settings;
}

// The parts of a run.

Metric metric_in(const Json& json) {
  const Text name = text_in(member(json, "name"));
  const Text label = text_in(member(json, "label"));
  const Text kind = text_in(member(json, "kind"));
  if (name.empty()) throw Damage("a metric has no name");
  const bool is_balanced = kind == Text("balanced");
  if (kind != Text("accuracy") && kind != Text("mean") && !is_balanced) {
    throw Damage(R"(a metric's kind is neither "accuracy", "balanced" nor "mean")");
  }
  return {name.bytes(), label.empty() ? name : label, kind != Text("mean"), is_balanced};
}

Scores scores_in(const Json& json, const Metrics& metrics) {
  const int64_t samples = count_in(member(json, "samples"));
  if (samples == 0) return {};
  Scores scores{.samples = samples, .loss = real_in(member(json, "loss"))};
  for (const Metric& metric : metrics) {
    const auto value = json.find(metric.key());
    if (value == json.end()) continue;
    scores.metrics[metric.key()] =
        metric.is_count() ? static_cast<double>(count_in(*value)) / static_cast<double>(samples)
                          : real_in(*value);
  }
  return scores;
}

Record record_in(const Json& json, const Metrics& metrics) {
  return {.epoch = count_in(member(json, "epoch")),
          .step = count_in(member(json, "step")),
          .loss = real_in(member(json, "loss")),
          .images_per_second = real_in(member(json, "images_per_second")),
          .lr = real_in(member(json, "lr")),
          .validation = scores_in(member(json, "validation"), metrics),
          .is_simulated = !member(json, "simulated_link").is_null(),
          .link_advice = text_in(member(json, "link_advice")),
          .bytes_sent_per_step = real_in(member(json, "bytes_sent_per_step"))};
}

std::array<double, time_parts.size()> time_parts_in(const Json& json) {
  std::array<double, time_parts.size()> seconds{};
  // What is left over for "other" can be a rounding error below zero.
  std::ranges::transform(time_parts, seconds.begin(), [&](const char* part) {
    return std::fmax(real_in(member(json, part)), 0);
  });
  return seconds;
}

Sharding sharding_in(const Json& json) {
  const auto indices = [](const Json& values) { return list_of(values, count_in); };
  const auto rank = [](const Json& value) { return value == -1 ? -1 : count_in(value); };
  return {.epoch = count_in(member(json, "epoch")),
          .samples = count_in(member(json, "samples")),
          .samples_per_rank = count_in(member(json, "samples_per_rank")),
          .batch_size = count_in(member(json, "batch_size")),
          .left_out = count_in(member(json, "left_out")),
          .repeated = indices(member(json, "repeated")),
          .first_samples = list_of(member(json, "first_samples"), indices),
          .rank_of_sample = list_of(member(json, "rank_of_sample"), rank)};
}

Bucket bucket_in(const Json& json) {
  return {count_in(member(json, "bytes")), list_of(member(json, "parameters"), text_in)};
}

ConfusionCell cell_in(const Json& json) {
  expect(json.is_array() && json.size() == 3, "[label, predicted, count]", json);
  return {count_in(json[0]), count_in(json[1]), count_in(json[2])};
}

ReviewedWeights reviewed_in(const Json& json) {
  return {text_in(member(json, "weights")), count_in(member(json, "epoch")),
          count_in(member(json, "step"))};
}

/// It goes into the page as it is, so anything else is dropped.
std::string thumbnail_in(const Json& json) {
  constexpr size_t most_letters = 65'536;
  constexpr std::string_view base64 =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
  const std::string text = text_in(json).bytes();
  const bool is_sound =
      text.size() <= most_letters && text.find_first_not_of(base64) == std::string::npos;
  return is_sound ? text : "";
}

Mistake mistake_in(const Json& json) {
  return {.name = text_in(member(json, "name")),
          .label = count_in(member(json, "label")),
          .predicted = count_in(member(json, "prediction")),
          .probability = real_in(member(json, "probability")),
          .thumbnail = thumbnail_in(member(json, "thumbnail"))};
}

// The files.

/// The part of the details without which no other file can be read.
void add_task(Run& run, const Json& json) {
  if (const Text noun = text_in(member(json, "sample_noun")); !noun.empty()) run.sample_noun = noun;
  if (const Json& metrics = member(json, "metrics"); !metrics.is_null()) {
    run.metrics = list_of(metrics, metric_in);
  }
}

/// What the summary and the details both say.
void add_identity(Run& run, const Json& json) {
  run.app = text_in(member(json, "app"));
  run.world_size = count_in(member(json, "world_size"));
  run.virtual_ranks = std::max(run.world_size, count_in(member(json, "virtual_ranks")));
  run.config = settings_in(member(json, "config"));
  run.typed_config = typed_settings_in(member(json, "config"));
  if (run.world_size > 1 &&
      (run.config.contains("simulated_latency_ms") || run.config.contains("simulated_mbps"))) {
    run.simulated_link = Text("simulated link");  // The details say more.
  }
}

void add_summary(Run& run, const Json& json) {
  run.weights_sha256 = text_in(member(json, "weights_sha256"));
  if (run.weights_sha256.empty()) throw Damage("it has no weights_sha256");
  add_identity(run, json);
  run.outcome = record_in(member(json, "train"), run.metrics);
  run.outcome.step = count_in(member(json, "steps"));
  run.outcome.validation = scores_in(member(json, "validation"), run.metrics);
  run.validation_tta = scores_in(member(json, "validation_tta"), run.metrics);
  const Json& environment = member(json, "environment");
  run.environment = settings_in(environment);
  for (const char* split : {"train", "validation"}) {
    for (const auto& [key, value] : settings_in(member(member(environment, "data"), split))) {
      run.environment[fmt::format("{} data, {}", split, key)] = value;
    }
  }
}

void add_details(Run& run, const Json& json) {
  if (member(json, "app").is_null()) throw Damage("it names no app");
  add_identity(run, json);
  run.command = text_in(member(json, "command"));
  run.caveats = list_of(member(json, "caveats"), text_in);
  run.local_settings = list_of(member(json, "local_settings"), text_in);
  run.classes = list_of(member(json, "classes"), text_in);
  run.simulated_link = text_in(member(json, "simulated_link"));
  run.buckets = list_of(member(json, "buckets"), bucket_in);
  run.confusion = list_of(member(json, "confusion"), cell_in);
  run.reviewed = reviewed_in(member(json, "confusion_of"));
  run.mistakes = list_of(member(json, "mistakes"), mistake_in);
  run.warnings = list_of(member(json, "warnings"), text_in);
  if (!member(json, "sharding").is_null()) run.sharding = sharding_in(member(json, "sharding"));
}

void add_trace(Run& run, const Json& json) {
  run.link_of_trace = text_in(member(member(json, "otherData"), "remark"));
  const Json& events = member(json, "traceEvents");
  expect_list(events);
  for (const Json& event : events) {
    if (text_in(member(event, "ph")) != Text("X")) continue;
    const double begin = time_in(member(event, "ts")) / 1e6;
    const Json& args = member(event, "args");
    run.trace[count_in(member(args, "step"))].push_back(
        {.rank = count_in(member(event, "pid")),
         .category = text_in(member(event, "cat")).bytes(),
         .name = text_in(member(event, "name")),
         .begin = begin,
         .end = begin + time_in(member(event, "dur")) / 1e6,
         .bytes = count_in(member(args, "bytes"))});
  }
}

void add_metrics_line(Run& run, const Json& json) {
  const Text kind = text_in(member(json, "kind"));
  if (kind == Text("step")) run.steps.push_back(record_in(json, run.metrics));
  if (kind != Text("epoch")) return;
  run.epochs.push_back(record_in(json, run.metrics));
  const Json& time = member(json, "time");
  if (!time.empty()) run.epochs.back().seconds_by_rank = list_of(time, time_parts_in);
}

void read_json(Run& run, const fs::path& path, void (*add)(Run&, const Json&)) {
  if (!is_there(path)) return;
  try {
    const Json json = parsed(internal::read_whole_file(path));
    if (const int64_t format = count_in(member(json, "format")); format > newest_format) {
      reject("{} has format {}, but this version of Lockstep reads up to format {}", shown(path),
             format, newest_format);
    }
    add(run, json);
  } catch (const Damage& damage) {
    reject("{} is damaged: {}", shown(path), damage.what());
  }
}

void read_metrics(Run& run, const fs::path& path) {
  if (!is_there(path)) return;
  std::istringstream lines(internal::read_whole_file(path));
  std::string line;
  for (int64_t number = 1; std::getline(lines, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      add_metrics_line(run, parsed(line));
    } catch (const Damage& damage) {
      // The run may be writing its last line, or a crash has cut it short.
      if (lines.peek() == EOF) return;
      reject("{} is damaged in line {}: {}", shown(path), number, damage.what());
    }
  }
}

bool has_changed_link(const Run& run) {
  const auto differs = [&](const Record& record) {
    return record.is_simulated == run.simulated_link.empty();
  };
  return std::ranges::any_of(run.steps, differs) || std::ranges::any_of(run.epochs, differs);
}

Record latest_record(const Run& run) {
  const Record epoch = run.epochs.empty() ? Record() : run.epochs.back();
  Record latest =
      run.steps.empty() || run.steps.back().step <= epoch.step ? epoch : run.steps.back();
  latest.validation = epoch.validation;
  latest.bytes_sent_per_step = epoch.bytes_sent_per_step;
  return latest;
}

/// True if the run was resumed after its summary was written, and has not ended again.
bool has_gone_past_summary(const Run& run) {
  const Record latest = latest_record(run);
  if (latest.step <= run.outcome.step) return false;
  // The metrics count the steps that --start-epoch leaves out, and the summary does not. But it
  // repeats the loss of their last line.
  const Text start_epoch = run.setting("start_epoch");
  return start_epoch.empty() || start_epoch == Text("0") || latest.loss != run.outcome.loss;
}

[[noreturn]] void reject_as_no_run(const fs::path& folder) {
  std::error_code error;
  fs::path example;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (holds_run(entry)) example = std::max(example, entry.path());
  }
  if (error) reject("cannot read the folder {}: {}", shown(folder), error.message());
  if (!example.empty()) {
    reject("{} is not a run, but holds runs; name a run, such as {}, or all, as {}", shown(folder),
           shown(example), shown(folder / "*"));
  }
  reject("{} is not a run: it has no summary.json, details.json or metrics.jsonl", shown(folder));
}

}  // namespace

std::optional<double> Scores::of(const Metric& metric) const {
  const auto found = metrics.find(metric.key());
  return found == metrics.end() ? std::nullopt : std::optional(found->second);
}

bool holds_run(const fs::path& folder) {
  return is_there(folder / summary_name) || is_there(folder / details_name) ||
         is_there(folder / metrics_name);
}

Run read_run(const fs::path& folder, Trace trace) {
  if (!holds_run(folder)) reject_as_no_run(folder);
  const bool has_own_name = folder.filename() != "." && folder.filename() != "..";
  const fs::path name =
      has_own_name ? (folder / "").parent_path() : fs::canonical(folder).filename();
  Run run{.name = Text(name)};

  read_json(run, folder / details_name, add_task);
  read_json(run, folder / summary_name, add_summary);
  const Settings config_of_summary = run.config;
  read_json(run, folder / details_name, add_details);
  if (!run.is_evaluation()) {  // Or else they are those of an earlier run in the same folder.
    read_metrics(run, folder / metrics_name);
    if (trace == Trace::read) read_json(run, folder / trace_name, add_trace);
  }
  if (has_changed_link(run)) run.simulated_link = Text("simulated link in a part of the run");
  if (!run.is_finished() || run.config != config_of_summary || has_gone_past_summary(run)) {
    run.weights_sha256 = {};
    run.environment = {};
    run.validation_tta = {};
    run.outcome = latest_record(run);
  }
  return run;
}

}  // namespace lockstep::train::report
