#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "lockstep/nn/layers.h"

#include "checkpoint/restart.h"
#include "loop/device.h"
#include "loop/own_callbacks.h"
#include "loop/validator.h"
#include "text/format.h"

// People grep these lines, so they keep their words.
namespace lockstep::train {
namespace {

std::string as_speed(const Log& log, const Task& task) {
  const double speed = log.samples_per_second;
  return fmt::format("{:.{}f} {}/s", speed, speed < 100 ? 1 : 0, task.sample_noun);
}

/// With an exponent if the decimals would all be zero.
std::string as_mean(double mean, int decimals = 4) {
  return mean != 0 && std::abs(mean) < 1e-4 ? fmt::format("{:.3e}", mean)
                                            : fmt::format("{:.{}f}", mean, decimals);
}

std::string as_scores(const Scores& scores, const Task& task, const Setup& setup,
                      const std::string& title = "validation") {
  if (scores.samples == 0) return title + "  has no samples";
  std::string line = title + "  loss " + as_mean(scores.means.at("loss"));
  bool has_count = false;
  for (const Metric& metric : task.metrics) {
    if (std::ranges::count(setup.unprinted_metrics, metric.name) > 0) continue;
    if (metric.kind == Metric::Kind::balanced && has_uneven_groups(scores, metric))
      line += fmt::format("  {} {:.2f}%", label_of(metric), 100 * scores.means.at(metric.name));
    if (metric.kind == Metric::Kind::mean)
      line += fmt::format("  {} {}", label_of(metric), as_mean(scores.means.at(metric.name)));
    if (metric.kind != Metric::Kind::accuracy) continue;
    line += fmt::format("  {} {:.2f}%", label_of(metric), percent_correct(scores, metric.name));
    if (!std::exchange(has_count, true))
      line += fmt::format(" ({}/{})", count_correct(scores, metric.name), scores.samples);
  }
  return line;
}

std::string describe_work(Context& run, const std::string& model_name) {
  const std::vector<Variable> parameters = run.model().parameters();
  int64_t numbers = 0;
  for (const Variable& parameter : parameters) numbers += parameter.shape().numel();
  const Data& data = run.data();
  std::string sizes = data.train ? fmt::format("{} training", data.train->size()) : "";
  if (data.train && data.validation) sizes += " and ";
  if (data.validation) sizes += fmt::format("{} validation", data.validation->size());
  return fmt::format("{} with {} in {}{}: {} samples", model_name, counted(numbers, "number"),
                     counted(std::ssize(parameters), "parameter tensor"),
                     data.name.empty() ? "" : ", on " + data.name, sizes);
}

/// Which samples batch norm sees together, which the global batch does not tell.
void print_batch_norm(Context& run, const std::string& rank) {
  int layers = 0;
  int learning = 0;
  bool is_shared = false;
  run.model().for_each_module([&](const std::string& /*path*/, nn::Module& part) {
    const auto* norm = dynamic_cast<const nn::BatchNorm2d*>(&part);
    if (norm == nullptr) return;
    ++layers;
    learning += norm->is_training() ? 1 : 0;
    is_shared |= norm->is_training() && norm->shares_batch();
  });
  if (layers == 0) return;
  const int64_t batch = run.options().batch_size;
  const int ranks = run.plan().virtual_ranks;
  std::string line;
  if (learning == 0) {
    line = "its statistics are fixed, so no batch changes them";
  } else if (ranks == 1) {
    line = fmt::format("the one rank normalises each batch of {}", batch);
  } else if (run.options().sync_bn) {
    line = fmt::format("--sync-bn normalises the batches of all ranks as one of {}", batch * ranks);
  } else if (is_shared) {
    line = "the model itself shares its statistics between ranks";
  } else {
    line = fmt::format(
        "each {0} normalises its own batch of {1}, and the running statistics of {0} 0 are kept",
        rank, batch);
  }
  if (learning > 0 && learning < layers)
    line += fmt::format("; the statistics are fixed in {} of {} layers", layers - learning, layers);
  run.print("batch norm: " + line);
}

void print_plan(Context& run) {
  const Plan& plan = run.plan();
  const Options& options = run.options();
  const std::string rank = plan.virtual_ranks > run.group().size() ? "virtual rank" : "rank";
  const int64_t surplus = plan.samples_per_epoch * plan.virtual_ranks - run.data().train->size();
  const std::string remark =
      fmt::format(" ({} {} in all)", std::abs(surplus), surplus > 0 ? "repeated" : "left out");
  run.print(fmt::format("each {} gets {}{} and {} per epoch", rank,
                        counted(plan.samples_per_epoch, "sample"), surplus == 0 ? "" : remark,
                        counted(plan.steps_per_epoch, "step")));
  run.print(fmt::format(
      "global batch {} = {} x {}{}", plan.samples_per_step * plan.virtual_ranks,
      counted(plan.virtual_ranks, rank), options.batch_size,
      options.accumulate == 1 ? "" : fmt::format(" x {} accumulated", options.accumulate)));
  print_batch_norm(run, rank);
  run.print(
      fmt::format("{} at learning rate {:g} ({}) for {}, {}{}", options.optimizer, options.lr,
                  options.lr_schedule, counted(options.epochs, "epoch"),
                  plan.last_step < options.epochs * plan.steps_per_epoch ? "stopping after " : "",
                  counted(plan.last_step - plan.first_step, "step")));
}

class ConsoleLog final : public Callback {
 public:
  ConsoleLog(Console& console, const Prepared& prepared, const LossMeter& meter)
      : console_(console), prepared_(prepared), meter_(meter) {}

  void on_start(Context& run) override {
    const Options& options = run.options();
    const dist::Membership& self = run.group().membership();
    Console(true).print(fmt::format("rank {} of {} (local rank {}): {}", self.rank, self.size,
                                    self.local_rank, describe_device(self.device)));
    run.print(describe_work(run, prepared_.setup.model_name));
    for (const std::string& note : prepared_.setup.notes) run.print("note: " + note);
    for (const std::string& warning : prepared_.setup.warnings) run.warn(warning);
    if (simulated_link(options)) {
      run.print(self.size == 1
                    ? "note: one rank sends nothing, so the simulated link has nothing to slow"
                    : "note: all times include a " + describe_link(options, self.size));
    }
    if (options.evaluate) return;
    print_plan(run);
    if (prepared_.resume) {
      const int source = prepared_.resume->rank;
      run.print(fmt::format("resuming after step {}, from {}{}", run.steps_done(),
                            prepared_.resume->path.string(),
                            source == 0 ? "" : fmt::format(" on rank {}", source)));
    } else if (!options.resume.empty() || is_restart(options)) {
      run.print("there is no checkpoint in " + options.save_dir + " yet, so this is a new run");
    }
  }

  void on_log(Context& run, const Log& log) override {
    if (console_.is_terminal()) return;
    std::string line =
        fmt::format("{} step {}/{}  loss {}  lr {:.3g}  {}", epoch_of(log, run), log.step,
                    run.plan().last_step, as_mean(log.loss), log.lr, as_speed(log, run.task()));
    if (const std::optional<LossScale>& scaler = log.loss_scale)
      line += fmt::format("  loss scale {:g}, {} skipped", scaler->scale, scaler->skipped_steps);
    run.print(line);
  }

  void on_step_end(Context& run) override {
    if (!console_.is_redraw_due()) return;
    const Plan& plan = run.plan();
    const Log log = meter_.estimate();
    const double seconds_left = log.seconds * static_cast<double>(plan.last_step - log.step) /
                                static_cast<double>(log.step - plan.first_step);
    console_.draw_bar(epoch_of(log, run), log.step - run.epochs_done() * plan.steps_per_epoch,
                      plan.steps_per_epoch,
                      fmt::format("loss {}  {}  {} left", as_mean(log.loss, 3),
                                  as_speed(log, run.task()), as_long_duration(seconds_left)));
  }

  void on_epoch_end(Context& run, const Log& log, const std::optional<Scores>& scores) override {
    run.print(fmt::format("{} training    loss {}  {}  {}", epoch_of(log, run), as_mean(log.loss),
                          as_speed(log, run.task()), as_long_duration(log.seconds)));
    if (scores)
      run.print(epoch_of(log, run) + " " + as_scores(*scores, run.task(), prepared_.setup));
  }

  void on_end(Context& run, const Result& result) override {
    if (!result.has_trained && result.validation)
      run.print(as_scores(*result.validation, run.task(), prepared_.setup));
    for (const auto& [flag, scores] : result.final_validations)
      run.print(as_scores(scores, run.task(), prepared_.setup, "with --" + flag));
  }

  void on_skip(Context& run, const std::string& cause) override { run.print("skipped: " + cause); }

 private:
  static std::string epoch_of(const Log& log, const Context& run) {
    return fmt::format("epoch {}/{} ", log.epoch, run.options().epochs);
  }

  Console& console_;
  const Prepared& prepared_;
  const LossMeter& meter_;
};

}  // namespace

std::shared_ptr<Callback> console_log(Console& console, const Prepared& prepared,
                                      const LossMeter& meter) {
  return std::make_shared<ConsoleLog>(console, prepared, meter);
}

}  // namespace lockstep::train
