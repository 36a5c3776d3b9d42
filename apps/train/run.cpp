#include "train/run.h"

#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"

#include "launch/per_gpu.h"
#include "launch/signal_name.h"
#include "report/report.h"
#include "text/format.h"
#include "train/command_line.h"
#include "train/run_files.h"
#include "train/training.h"
#include "train/validate.h"

namespace lockstep::train {
namespace {

/// Writes the model, or for an evaluation the predictions, and last the summary.
void save_results(Rank& rank, const RunRecord& record, const Details& details) {
  rank.save_with([&](RunFolder& folder) {
    const std::string weights = encode_weights(rank.model, rank.card);
    if (rank.config.evaluate && record.validation) {
      folder.write(predictions_name,
                   predictions_text(*record.validation, *rank.datasets.validation));
    } else {
      folder.write(model_name, weights);
      remove(folder.path() / predictions_name);  // Those of the weights that were just replaced.
    }
    folder.write(details_name, details_text(rank, details, record.validation));
    folder.write(summary_name,
                 summary_text({.app = rank.app.name,
                               .self = rank.group->membership(),
                               .virtual_ranks = rank.virtual_ranks(),
                               .weights_sha256 = internal::Digest().add(weights).finish(),
                               .run = record,
                               .settings = settings_of(rank.app, rank.config),
                               .platform = rank.platform,
                               .data = rank.datasets.fingerprints,
                               .skipped = rank.bad_pictures.skipped}));
  });
  if (rank.config.skip_bad_images) {
    rank.console.say(fmt::format("skipped {}, listed in {}",
                                 counted(std::ssize(rank.bad_pictures.skipped), "bad picture"),
                                 summary_name));
  }
}

/// The results are safe by now, and a report can be made again, so its failure is not the run's.
void write_report(Rank& rank) {
  if (!rank.folder) return;
  try {
    rank.folder->write(report_name, report::html_for({rank.folder->path()}));
    rank.console.say("the report is " + (rank.folder->path() / report_name).string());
  } catch (const std::exception& error) {
    rank.console.say(fmt::format("note: there is no report: {}", error.what()));
  }
}

Outcome evaluate(Rank& rank) {
  rank.open_folder_and_introduce();
  const Details details{.reproduction = reproduction_of(rank)};
  Observer(rank).explain_plan(details);
  const RunRecord record{.validation = validate(rank)};
  if (record.validation && record.validation->samples == 0 && !rank.bad_pictures.skipped.empty()) {
    internal::reject("none of the validation pictures can be read");
  }
  if (record.validation)
    rank.publish(*record.validation, rank.origin ? rank.origin->checkpoint.state.step : 0);
  save_results(rank, record, details);
  return {};
}

Outcome train(Rank& rank, dist::DistributedDataParallel& model) {
  if (rank.config.sync_bn) dist::convert_sync_batch_norm(rank.model, *rank.group);
  Training training(rank, model);
  training.run();
  if (const std::optional<Stop>& stop = training.stopped_by()) {
    return {128 + stop->signal,
            fmt::format(
                "stopped after step {} by {} on rank {}; to go on, add --save-dir {} --resume auto",
                training.record().steps, signal_name(stop->signal), stop->rank,
                shell_word(rank.config.save_dir))};
  }
  save_results(rank, training.record(), training.details());
  return {};
}

/// A run that diverges or is stopped gets a report too, of what it did until then.
Outcome run_and_report(Rank& rank) {
  dist::DistributedDataParallel model(rank.model, *rank.group, ddp_options(rank.config));
  Outcome ending;
  try {
    ending = rank.config.evaluate ? evaluate(rank) : train(rank, model);
  } catch (const Error&) {
    if (!rank.config.evaluate) write_report(rank);
    throw;
  }
  write_report(rank);
  if (ending.status == 0) rank.console.say("the results are in " + rank.config.save_dir);
  return ending;
}

Outcome run_to_end(const App& app, int argc, char** argv) {
  try {
    std::optional<Config> config = parse_command_line(app, argc, argv);
    if (!config) return {};
    if (config->multiprocessing_distributed && config->device != "cpu") {
      Workload machine{
          .rank = config->rank, .world_size = config->world_size, .workers = config->workers};
      if (!config->global_batch_size) machine.batch_size = config->batch_size;
      const std::variant<Outcome, Workload> result = launch_per_gpu(machine, argv);
      if (const auto* outcome = std::get_if<Outcome>(&result)) return *outcome;
      const auto& share = std::get<Workload>(result);
      config->rank = share.rank;
      config->world_size = share.world_size;
      config->local_rank = share.local_rank;
      config->batch_size = share.batch_size.value_or(config->batch_size);
      config->workers = share.workers;
    }
    Rank rank(app, *std::move(config));
    return run_and_report(rank);
  } catch (const InputError& error) {
    return {2, fmt::format("error: {}", error.what())};
  } catch (const std::system_error& error) {
    const bool is_at_limit = error.code() == std::errc::resource_unavailable_try_again;
    return {1, fmt::format(
                   "error: {}{}", error.what(),
                   is_at_limit ? "; see the limits on threads and memory, ulimit -u and -v" : "")};
  } catch (const std::exception& error) {
    return {1, fmt::format("error: {}", error.what())};
  }
}

}  // namespace

int run(const App& app, int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // A reader that has gone away is no reason to lose the run.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then gets a message, like a full disk.
  exit_on_stop_signals();
  const Outcome ending = run_to_end(app, argc, argv);
  if (ending.status != 0) std::fputs((ending.cause + "\n").c_str(), stderr);
  return ending.status;
}

}  // namespace lockstep::train
