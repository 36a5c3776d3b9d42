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

const Json& required_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (value.is_null()) throw Damage(fmt::format("it has no {}", key));
  return value;
}

std::map<std::string, std::string> config_in(const Json& config) {
  train::report::expect(config.is_object(), "an object", config);
  std::map<std::string, std::string> settings;
  for (const auto& [key, value] : config.items()) {
    if (!value.is_null()) settings[train::with_dashes(key)] = string_in(value);
  }
  return settings;
}

train::Platform environment_in(const Json& json) {
  train::Fingerprints splits;
  for (const auto& [split, print] : member(json, "data").items())
    splits[split] = {count_in(member(print, "samples")), string_in(member(print, "sha256"))};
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
    if (const int64_t format = count_in(member(summary, "format"));
        format > newest_summary_format) {
      reject("{} has format {}, but this version of Lockstep reads up to format {}", path.string(),
             format, newest_summary_format);
    }
    RecordedRun run{.app = string_in(required_member(summary, "app")),
                    .virtual_ranks = count_in(member(summary, "virtual_ranks")),
                    .weights_sha256 = string_in(required_member(summary, "weights_sha256")),
                    .settings = config_in(required_member(summary, "config")),
                    .environment = environment_in(member(summary, "environment"))};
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

std::map<std::string, std::string> figures_in(const Json& line) {
  std::map<std::string, std::string> figures;
  for (const char* key : {"loss", "loss_scale", "lr"}) {
    if (line.contains(key)) figures[key] = line.at(key).dump();
  }
  for (const auto& [key, value] : member(line, "validation").items())
    figures["validation." + key] = value.dump();
  return figures;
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
    reject("{} has no summary.json, so its run has not finished; resume it first", folder.string());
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
      log.push_back(
          {step, fmt::format("{} to {}", is_epoch ? -1 : previous, step), figures_in(line)});
      if (!is_epoch) previous = step;
    }
  } catch (const std::runtime_error&) {
    return log;
  }
  return log;
}

}  // namespace lockstep::cli
