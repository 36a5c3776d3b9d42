#include <algorithm>
#include <cmath>
#include <fstream>

#include "lockstep/internal/check.h"

#include "bench/measure.h"
#include "loop/agreement.h"
#include "loop/setup.h"
#include "loop/step.h"
#include "options/task_options.h"
#include "vision/classification.h"
#include "vision/datasets.h"

namespace lockstep::cli::bench {
namespace {

/// The trainers' task on full batches of noise, with the request as its defaults.
train::Task task_of(const Request& request) {
  train::Task task = vision::classification(request.dataset, request.arch);
  task.name = "bench";
  train::Options& options = task.defaults = request;
  options.data = "";  // The default needs a HOME.
  options.drop_last = options.no_validate = true;
  // Small, because weights that diverge on noise would not take the usual time.
  options.lr = 1e-3;
  options.lr_schedule = "constant";
  options.extra = {{"dummy", true}, {"no-augment", request.no_augment}};
  if (vision::dataset_info(request.dataset).is_folders())
    options.extra["image-size"] = std::to_string(request.image_size);
  return task;
}

/// Each part's share of the spans, of `seconds`.
Numbers split(const std::vector<dist::Span>& spans, double seconds) {
  Numbers parts = {{"communication", 0}};
  double total = 0;
  for (const dist::Span& span : spans) {
    // What travels while the rank computes costs it nothing, and the rest is a wait.
    if (span.activity == dist::Activity::collective) continue;
    const bool is_wait = span.activity == dist::Activity::wait;
    parts[is_wait ? "communication" : to_string(span.activity)] += span.end - span.begin;
    total += span.end - span.begin;
  }
  for (auto& [name, part] : parts) part *= seconds / total;
  return parts;
}

/// getrusage() would count the process that this one was forked from.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(line.find(':') + 1)) * 1024;
  }
  return 0;
}

double sum_over(dist::ProcessGroup& group, int64_t own) {
  double total = 0;
  for (const std::string& text : dist::all_gather_strings(group, std::to_string(own)))
    total += std::stod(text);
  return total;
}

Values config_of_loading(const Request& request) {
  return {{"dataset", request.dataset},
          {"image_size", request.image_size},
          {"batch_size", request.batch_size},
          {"workers", request.workers},
          {"no_augment", request.no_augment}};
}

Values config_of_step(const Request& request, bool is_graph) {
  Values config = config_of_loading(request);
  config.insert({{"arch", request.arch}, {"optimizer", request.optimizer}, {"sync", request.sync}});
  if (request.device != "cpu") config["cuda_graph"] = is_graph;
  if (request.sync != "naive")
    config["bucket_mb"] = std::isnan(request.bucket_mb) ? train::Value() : request.bucket_mb;
  return config;
}

}  // namespace

Results measure_step(const Request& request, dist::ProcessGroup& group) {
  const train::Task task = task_of(request);
  const train::Prepared run = train::prepare(task, task.defaults, group);
  dist::Tracer tracer(group);
  dist::DistributedDataParallel model(*run.model, tracer, train::ddp_options(run.setup.options));
  train::Console console(group.rank() == 0);
  train::TrainStep training(task, run.setup.options, run.plan, model, tracer, console);
  train::Progress progress;
  train::LossMeter meter(run.plan, progress, group.device());
  const auto step = [&] {
    if (progress.step % run.plan.steps_per_epoch == 0) {
      // The losses must not pile up, but their values do not matter.
      if (!meter.is_flushed()) meter.flush(group, /*may_overflow=*/true);
      training.start_epoch(run.setup.data, progress.step);
    }
    training.run(progress.step++, meter);
  };
  // On a GPU two steps are eager and two check the CUDA graph. The first replay is slow too.
  constexpr int steps_to_first_replay = 5;
  while (group.device() != Device::cpu() && progress.step < steps_to_first_replay) step();
  const Timing timing = time_calls(group, step, {.seconds = request.seconds});
  const bool is_graph = training.is_replaying_graph();
  if (!is_graph && group.device() != Device::cpu() && !request.no_cuda_graph)
    console.print("note: these steps ran eagerly, not as a CUDA graph");
  // Before the spans and layers_of() add to them.
  const auto tensor_bytes = static_cast<int64_t>(memory_stats(group.device()).peak_used_bytes);
  const int64_t resident_bytes = peak_resident_bytes();

  // Tracing slows a step, so further ones give the parts.
  const auto wanted =
      static_cast<int64_t>(std::clamp(request.seconds / 3 / timing.median, 2.0, 1000.0));
  tracer.begin_step(progress.step);
  for (int64_t left = train::from_rank_zero(group, wanted); left > 0; --left) step();
  tracer.end_step();

  const auto images = static_cast<double>(request.batch_size * request.ranks);
  const double flop = images * static_cast<double>(training_flop(layers_of(request)));
  return {{.kind = "step",
           .name = fmt::format("{} {} {}px {}x{}", request.arch, request.dataset,
                               request.image_size, request.ranks, request.batch_size),
           .config = config_of_step(request, is_graph),
           .seconds = timing,
           .parts = split(tracer.take_spans(), timing.median),
           .figures = {{"images_per_second", images / timing.median},
                       {"flop", flop},
                       {"flop_per_second", flop / timing.median},
                       {"peak_resident_bytes", sum_over(group, resident_bytes)},
                       {"peak_tensor_bytes", sum_over(group, tensor_bytes)}}}};
}

Results measure_loader(const Request& request, dist::ProcessGroup& group) {
  const train::Task task = task_of(request);
  train::Setup setup{.options = task.defaults};
  train::complete_options(task, setup.options);
  const train::Data noise = task.data(setup);
  const data::DistributedSampler sampler(noise.train->size(), {});
  data::Loader loader(
      *noise.train, sampler,
      train::loader_options(setup.options, noise, data::Split::train, group.device()));
  int64_t epoch = 0;
  data::Loader::Epoch batches = loader.epoch(epoch);
  const auto take_batch = [&] {
    while (!batches.next()) batches = loader.epoch(++epoch);
  };
  // Workers deliver in bursts, so a sample must span several batches of each.
  const Timing timing = time_calls(group, take_batch, {request.seconds, 1 + 2 * request.workers});
  const auto images = static_cast<double>(request.batch_size);
  return {
      {.kind = "loader",
       .name = fmt::format("{} {}px b{}", request.dataset, request.image_size, request.batch_size),
       .config = config_of_loading(request),
       .seconds = timing,
       .figures = {{"images_per_second", images / timing.median}}}};
}

}  // namespace lockstep::cli::bench
