#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <sys/utsname.h>

#include "lockstep/internal/digest.h"
#include "lockstep/tensor/cpu.h"

#include "explain/sharding.h"
#include "logging/json.h"
#include "logging/reproduction.h"
#include "logging/run_folder.h"
#include "loop/device.h"
#include "loop/own_callbacks.h"
#include "report/report.h"

namespace lockstep::train {
namespace {

constexpr int results_format = 1;

/// What the summary and the details both start with.
Json identity_of(Context& run) {
  return {{"format", results_format},
          {"app", run.task().name},
          {"world_size", run.group().size()},
          {"virtual_ranks", run.plan().virtual_ranks}};
}

Json json_of(const Sharding& sharding) {
  return {{"epoch", sharding.epoch},
          {"samples", sharding.samples},
          {"samples_per_rank", sharding.samples_per_rank},
          {"batch_size", sharding.batch_size},
          {"repeated", sharding.repeated},
          {"left_out", sharding.left_out},
          {"first_samples", sharding.first_samples},
          {"rank_of_sample", sharding.rank_of_sample}};
}

const char* name_of_reported(Metric::Kind kind) {
  if (kind == Metric::Kind::balanced) return "balanced";
  return kind == Metric::Kind::mean ? "mean" : "accuracy";
}

Json reported_metrics(const Task& task) {
  Json metrics = Json::array();
  for (const Metric& metric : task.metrics) {
    if (metric.kind == Metric::Kind::detail) continue;
    metrics.push_back({{"name", metric.name},
                       {"label", label_of(metric)},
                       {"kind", name_of_reported(metric.kind)}});
  }
  return metrics;
}

Json local_settings(const Task& task) {
  Json keys = Json::array();
  for (const Flag& flag : task.flags) {
    if (!flag.rules.decides_result || flag.rules.resume == FlagRules::Resume::may_change)
      keys.push_back(key_of(flag));
  }
  return keys;
}

Json environment_of(const Provenance& provenance, const dist::Membership& self) {
  utsname system{};
  uname(&system);
  Json environment = provenance.platform;
  environment.update(
      {{"data", as_json(provenance.data)},
       {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
       {"device", to_string(self.device)},
       {"threads", cpu::threads()}});
  if (self.size > 1) environment["backend"] = self.backend == dist::Backend::nccl ? "nccl" : "gloo";
  return environment;
}

std::string predictions_of(Context& run, const Scores& scores) {
  std::string text;
  for (size_t i = 0; i < scores.indices.size(); ++i) {
    Json line = {{"index", scores.indices[i]}};
    for (const Metric& metric : run.task().metrics) {
      if (metric.kind == Metric::Kind::accuracy || metric.kind == Metric::Kind::balanced) continue;
      const double value = scores.by_sample.at(metric.name)[i];
      const bool is_whole = value == std::trunc(value) && std::abs(value) < 0x1p53;
      line[metric.name] = is_whole ? Json(static_cast<int64_t>(value)) : Json(value);
    }
    line["loss"] = scores.by_sample.at("loss")[i];
    const std::string path = run.data().validation->sample_path(scores.indices[i]);
    if (!path.empty()) line["path"] = path;
    text += as_text(line) + "\n";
  }
  return text;
}

class ResultFiles final : public Callback {
 public:
  ResultFiles(const RunFolder& folder, const Prepared& prepared, const Progress& progress,
              const dist::DistributedDataParallel& ddp,
              const std::map<std::string, std::string>& more_details)
      : folder_(folder),
        prepared_(prepared),
        progress_(progress),
        ddp_(ddp),
        more_details_(more_details) {}

  void on_start(Context& run) override {
    run.on_rank_zero([&] {
      details_ = as_text(details_of(run));
      if (!run.options().evaluate) write_details();
    });
  }

  void on_end(Context& run, const Result& result) override {
    if (result.interrupt) return;
    const Options& options = run.options();
    std::string sha256 = options.evaluate ? "" : run.save_weights(weights_name);
    run.on_rank_zero([&] {
      if (options.evaluate && result.validation) {
        sha256 =
            internal::Digest().add(encode_weights(run.model(), run.data().model_card)).finish();
        folder_.write(predictions_name, predictions_of(run, *result.validation));
      } else {
        folder_.remove(predictions_name);  // Of the weights that were just replaced.
      }
      write_details();
      folder_.write(summary_name, as_text(summary_of(run, result, sha256), 2) + "\n");
    });
  }

 private:
  Json details_of(Context& run) const {
    const Options& options = run.options();
    Json buckets = Json::array();
    for (const dist::BucketInfo& bucket : ddp_.buckets())
      buckets.push_back({{"bytes", bucket.bytes}, {"parameters", bucket.parameters}});
    const std::string link = describe_link(options, run.group().size());
    Json details = identity_of(run);
    details.update({{"config", as_json(settings_of(run.task(), options))},
                    {"local_settings", local_settings(run.task())},
                    {"command", command_to_repeat(run, prepared_.resume)},
                    {"caveats", caveats_of_command(run, progress_)},
                    {"sample_noun", run.task().sample_noun},
                    {"metrics", reported_metrics(run.task())},
                    {"simulated_link", link.empty() ? Json() : Json(link)},
                    {"sharding", options.evaluate ? Json() : json_of(sharding_of(run))},
                    {"buckets", options.evaluate ? Json::array() : buckets}});
    return details;
  }

  void write_details() const {
    Json details = Json::parse(details_);
    for (const auto& [key, json] : more_details_) details[key] = Json::parse(json);
    folder_.write(details_name, as_text(details) + "\n");
  }

  Json summary_of(Context& run, const Result& result, const std::string& weights_sha256) const {
    Json train;
    if (const std::optional<Log>& log = result.train) {
      train = {{"loss", log->loss},
               {"images_per_second", log->samples_per_second},
               {"bytes_sent_per_step", log->bytes_sent_per_step}};
      add_loss_scale(train, log->loss_scale);
    }
    Json skipped = Json::array();
    for (const auto& [name, cause] : progress_.skipped_samples)
      skipped.push_back({{"path", name}, {"cause", cause}});
    Json summary = identity_of(run);
    summary.update(
        {{"steps", result.steps},
         {"weights_sha256", weights_sha256},
         {"train", train},
         {"validation", as_json(result.validation, run.task().metrics)},
         {"skipped_images", skipped},
         {"config", as_json(settings_of(run.task(), run.options()))},
         {"environment", environment_of(prepared_.provenance, run.group().membership())}});
    for (const auto& [flag, scores] : result.final_validations)
      summary["validation_" + flag] = as_json(std::optional(scores), run.task().metrics);
    return summary;
  }

  const RunFolder& folder_;
  const Prepared& prepared_;
  const Progress& progress_;
  const dist::DistributedDataParallel& ddp_;
  const std::map<std::string, std::string>& more_details_;
  std::string details_;  ///< As they were at the start.
};

class HtmlReport final : public Callback {
 public:
  explicit HtmlReport(const RunFolder& folder) : folder_(folder) {}

  void on_end(Context& run, const Result& result) override {
    if (result.interrupt && run.options().evaluate) return;
    write(run);
    if (!result.interrupt) run.print("the results are in " + run.options().save_dir);
  }

  void on_error(Context& run) override {
    if (!run.options().evaluate) write(run);
  }

 private:
  /// The results are safe by now, and a report can be made again, so its failure is not the run's.
  /// Each writer makes its own, as the others may be gone.
  void write(Context& run) const {
    if (!folder_.is_open()) return;
    try {
      folder_.write(report_name, report::html_for({folder_.locate()}));
      run.print("the report is " + path_in_run(run.options(), report_name).string());
    } catch (const std::exception& error) {
      run.print(fmt::format("note: there is no report: {}", error.what()));
    }
  }

  const RunFolder& folder_;
};

}  // namespace

std::shared_ptr<Callback> result_files(const RunFolder& folder, const Prepared& prepared,
                                       const Progress& progress,
                                       const dist::DistributedDataParallel& ddp,
                                       const std::map<std::string, std::string>& more_details) {
  return std::make_shared<ResultFiles>(folder, prepared, progress, ddp, more_details);
}

std::shared_ptr<Callback> html_report(const RunFolder& folder) {
  return std::make_shared<HtmlReport>(folder);
}

}  // namespace lockstep::train
