#include "train/run_files.h"

#include <sstream>

#include <fmt/format.h>
#include <sys/utsname.h>

#include "lockstep/tensor/cpu.h"

#include "train/datasets.h"
#include "train/json.h"

namespace lockstep::train {
namespace {

constexpr int summary_format = 1;

std::string as_line(const Json& json) {
  return as_text(json) + "\n";
}

std::string as_timed_line(const std::string& link, Json json) {
  if (!link.empty()) json["simulated_link"] = link;
  return as_line(json);
}

Json scores_of(const std::optional<dist::ValidationResult>& validation) {
  if (!validation) return nullptr;
  return {{"samples", validation->samples},
          {"correct_top1", validation->correct_top1},
          {"correct_top5", validation->correct_top5},
          {"loss", validation->loss}};
}

Json with_scaling(Json json, const std::optional<Scaling>& scaling) {
  if (scaling)
    json.update({{"loss_scale", scaling->scale}, {"skipped_steps", scaling->skipped_steps}});
  return json;
}

Json environment_of(const Summary& summary) {
  utsname system{};
  uname(&system);
  const dist::Membership& self = summary.self;
  Json environment = summary.platform;
  environment.update(
      {{"data", as_json(summary.data)},
       {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
       {"device", to_string(self.device)},
       {"threads", cpu::threads()}});
  if (self.size > 1) environment["backend"] = self.backend == dist::Backend::nccl ? "nccl" : "gloo";
  return environment;
}

}  // namespace

std::string metrics_line(const StepRecord& record, const std::string& link) {
  return as_timed_line(link, with_scaling({{"kind", "step"},
                                           {"epoch", record.epoch},
                                           {"step", record.step},
                                           {"lr", record.lr},
                                           {"loss", record.loss},
                                           {"images_per_second", record.images_per_second}},
                                          record.scaling));
}

std::string metrics_line(const EpochRecord& record, const std::string& link) {
  Json line = {{"kind", "epoch"},
               {"epoch", record.epoch},
               {"step", record.step},
               {"loss", record.loss},
               {"images_per_second", record.images_per_second},
               {"seconds", record.seconds},
               {"validation", scores_of(record.validation)}};
  for (const TimeSplit& time : record.time_by_rank) {
    line["time"].push_back({{"data", time.data},
                            {"compute", time.compute},
                            {"communication", time.communication},
                            {"waiting", time.waiting},
                            {"other", time.other}});
  }
  return as_timed_line(link, line);
}

std::string metrics_up_to(const RunState& state, const std::string& metrics) {
  std::string kept;
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    Json record = Json::parse(line, nullptr, false);
    if (!record.is_object()) continue;  // A crash cut it short.
    const bool is_past = record["kind"] == "epoch" ? record["epoch"] <= state.epochs_done
                                                   : record["step"] <= state.step;
    if (is_past) kept += line + "\n";
  }
  return kept;
}

std::string predictions_text(const dist::ValidationResult& validation,
                             const data::Dataset& dataset) {
  std::string text;
  for (const dist::Prediction& sample : validation.predictions) {
    Json line = {{"index", sample.index},
                 {"label", sample.label},
                 {"prediction", sample.predicted},
                 {"loss", sample.loss}};
    if (const std::string path = path_of(dataset, sample.index); !path.empty()) line["path"] = path;
    text += as_line(line);
  }
  return text;
}

std::string summary_text(const Summary& summary) {
  const RunRecord& run = summary.run;
  const Json train =
      run.loss ? with_scaling({{"loss", *run.loss}, {"images_per_second", run.images_per_second}},
                              run.scaling)
               : Json();
  Json skipped = Json::array();
  for (const auto& [path, cause] : summary.skipped)
    skipped.push_back({{"path", path}, {"cause", cause}});
  const Json json = {{"format", summary_format},
                     {"app", summary.app},
                     {"world_size", summary.self.size},
                     {"virtual_ranks", summary.virtual_ranks},
                     {"steps", run.steps},
                     {"weights_sha256", summary.weights_sha256},
                     {"train", train},
                     {"validation", scores_of(run.validation)},
                     {"skipped_images", skipped},
                     {"config", as_json(summary.settings)},
                     {"environment", environment_of(summary)}};
  return as_text(json, 2) + "\n";
}

}  // namespace lockstep::train
