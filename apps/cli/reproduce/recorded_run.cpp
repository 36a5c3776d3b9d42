#include "reproduce/recorded_run.h"

#include <sstream>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"

#include "logging/run_folder.h"
#include "report/json_values.h"
#include "report/run.h"

namespace lockstep::cli {

namespace fs = std::filesystem;
using internal::reject;
using train::report::count_in;
using train::report::Damage;
using train::report::Json;
using train::report::member;
using train::report::parsed;

namespace {

constexpr int64_t newest_summary_format = 1;

std::string string_in(const Json& value) {
  return train::report::text_in(value).bytes();
}

/// What `read` makes of a member. A Damage names the key.
template <typename Read>
auto read_at(const Json& object, const char* key, Read read) {
  const Json& value = member(object, key);
  try {
    return read(value);
  } catch (const Damage& damage) {
    throw Damage(fmt::format("{}: {}", key, damage.what()));
  }
}

std::string sha256_in(const Json& value) {
  std::string text = string_in(value);
  if (text.size() != 64 || text.find_first_not_of("0123456789abcdef") != std::string::npos)
    throw Damage("expected 64 lower-case hex digits");
  return text;
}

Figures figures_in(const Json& record, std::initializer_list<const char*> keys) {
  Figures figures;
  for (const char* key : keys) {
    if (record.contains(key)) figures[key] = record.at(key).dump();
  }
  for (const char* scores : {"validation", "validation_tta"}) {
    for (const auto& [key, value] : member(record, scores).items())
      figures[fmt::format("{}.{}", scores, key)] = value.dump();
  }
  return figures;
}

std::map<std::string, std::string> config_in(const Json& config) {
  train::report::expect(config.is_object(), "an object", config);
  std::map<std::string, std::string> settings;
  for (const auto& [key, value] : config.items()) {
    if (!value.is_null())
      settings[train::with_dashes(key)] = read_at(config, key.c_str(), string_in);
  }
  return settings;
}

train::Platform environment_in(const Json& json) {
  train::Fingerprints splits;
  for (const auto& [split, print] : member(json, "data").items())
    splits[split] = {read_at(print, "samples", count_in), read_at(print, "sha256", string_in)};
  train::Platform environment;
  if (!splits.empty()) environment["data"] = train::to_string(splits);
  for (const auto& [key, value] : json.items()) {
    if (!value.is_primitive() || value.is_null()) continue;
    environment[key] = string_in(value);
    if (key == "processor") environment[key] = train::without_cache_size(environment[key]);
  }
  return environment;
}

RecordedRun read_summary(const fs::path& path) {
  try {
    const Json summary = parsed(internal::read_whole_file(path));
    if (const int64_t format = read_at(summary, "format", count_in);
        format > newest_summary_format) {
      reject("{} has format {}, but this version of Lockstep reads up to format {}", path.string(),
             format, newest_summary_format);
    }
    for (const char* key : {"app", "weights_sha256", "config"}) {
      if (member(summary, key).is_null()) throw Damage(fmt::format("it has no {}", key));
    }
    RecordedRun run{.app = read_at(summary, "app", string_in),
                    .virtual_ranks = read_at(summary, "virtual_ranks", count_in),
                    .weights_sha256 = read_at(summary, "weights_sha256", sha256_in),
                    .results = figures_in(summary, {"steps"}),
                    .settings = read_at(summary, "config", config_in),
                    .environment = read_at(summary, "environment", environment_in)};
    if (run.virtual_ranks == 0) throw Damage("it has no virtual_ranks");
    return run;
  } catch (const Damage& damage) {
    reject("{} is damaged: {}", path.string(), damage.what());
  }
}

std::vector<std::string> read_caveats(const fs::path& folder) {
  try {
    const Json details = parsed(internal::read_whole_file(folder / train::details_name));
    return train::report::list_of(member(details, "caveats"), string_in);
  } catch (const std::runtime_error&) {
    return {};
  }
}

}  // namespace

RecordedRun read_finished_run(const fs::path& folder) {
  if (std::error_code error; !is_directory(folder, error)) {
    reject("expected the folder of a run, but \"{}\" {}", folder.string(),
           error ? "cannot be read: " + error.message() : "is a file");
  }
  if (train::is_absent(folder / train::summary_name)) {
    if (!train::report::holds_run(folder))
      reject("{} is not the folder of a run: it has no summary.json", folder.string());
    reject("{} has no summary.json, so its run has not finished{}", folder.string(),
           train::is_absent(folder / train::checkpoint_name) ? "" : "; resume it first");
  }
  RecordedRun run = read_summary(folder / train::summary_name);
  run.folder = folder;
  run.caveats = read_caveats(folder);
  run.log = read_log(folder);
  return run;
}

std::vector<LoggedStep> read_log(const fs::path& folder) {
  std::vector<LoggedStep> log;
  try {
    std::istringstream lines(internal::read_whole_file(folder / train::metrics_name));
    int64_t previous = 0;
    for (std::string text; std::getline(lines, text);) {
      const Json line = parsed(text);
      const int64_t step = count_in(member(line, "step"));
      const bool is_epoch = string_in(member(line, "kind")) == "epoch";
      log.push_back({step, fmt::format("{} to {}", is_epoch ? -1 : previous, step),
                     figures_in(line, {"loss", "loss_scale", "lr"})});
      if (!is_epoch) previous = step;
    }
  } catch (const std::runtime_error&) {
    return log;
  }
  return log;
}

}  // namespace lockstep::cli
