#pragma once

#include <memory>

#include "lockstep/dist/ddp.h"

#include "explain/time_splitter.h"
#include "logging/console.h"
#include "logging/run_folder.h"
#include "loop/loss_meter.h"
#include "loop/setup.h"

/// The callbacks that every run has, after its task's.
namespace lockstep::train {

/// A progress bar on a terminal, and plain lines in a log.
std::shared_ptr<Callback> console_log(Console& console, const Prepared& prepared,
                                      const LossMeter& meter);
/// A new file of scalars. TensorBoard shows all those of a folder as one run.
std::shared_ptr<Callback> tensorboard_log(const RunFolder& folder, bool is_resumed);
/// metrics.jsonl. `profile` is that of the latest epoch, or empty.
std::shared_ptr<Callback> metrics_file(const RunFolder& folder, const EpochProfile& profile);

using OnBestWeights = std::function<void(const Log&, const Scores&)>;
/// best.safetensors, whenever the monitored metric is better than before.
std::shared_ptr<Callback> best_weights(const Task& task, const Setup& setup,
                                       OnBestWeights on_saved);
std::shared_ptr<Callback> early_stopping(const Task& task, const Setup& setup);
/// After each epoch, every --checkpoint-every steps, and when the run breaks off.
std::shared_ptr<Callback> checkpoints();

/// --explain and --trace. `real_group` is the one behind the tracer and any simulated link.
std::shared_ptr<Callback> profiler(Console& console, const RunFolder& folder, dist::Tracer& tracer,
                                   dist::ProcessGroup& real_group,
                                   const dist::DistributedDataParallel& ddp, const LossMeter& meter,
                                   std::chrono::steady_clock::time_point started,
                                   EpochProfile& profile);
/// details.json at the start. At the end the model, or for an evaluation the predictions, and last
/// the summary. `more_details` holds JSON by key.
std::shared_ptr<Callback> result_files(const RunFolder& folder, const Prepared& prepared,
                                       const Progress& progress,
                                       const dist::DistributedDataParallel& ddp,
                                       const std::map<std::string, std::string>& more_details);
/// report.html, from those files. A run that diverges or is stopped gets it too.
std::shared_ptr<Callback> html_report(const RunFolder& folder);

}  // namespace lockstep::train
