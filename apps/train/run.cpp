#include "train/run.h"

#include <csignal>
#include <cstdio>
#include <optional>
#include <utility>

#include "lockstep/autograd/autocast.h"
#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/version.h"

#include "train/agreement.h"
#include "train/command_line.h"
#include "train/device.h"
#include "train/recipe.h"
#include "train/trainer.h"

namespace lockstep::train {
namespace {

/// One rank's part in a run, from meeting the others to saving the results.
class Run {
 public:
  Run(const App& app, Config config)
      : app_(app),
        config_(std::move(config)),
        group_(join_group(config_)),
        console_(group_->rank() == 0) {}

  void execute() {
    require_same(*group_, "the program", app_.name + " " + version());
    succeed_together(*group_, [&] { share_global_batch(config_, group_->size()); });
    require_same_flags(*group_, flags_of(app_, config_));
    succeed_together(*group_, [&] { load(); });
    require_same(*group_, "the data", describe_data());

    dist::DistributedDataParallel ddp(model_, *group_, ddp_options(config_));
    if (config_.sync_bn) dist::convert_sync_batch_norm(model_, *group_);
    const RunRecord record = config_.evaluate ? evaluate() : train(ddp);

    succeed_together(*group_, [&] { save(record); });
  }

 private:
  void load() {
    check_precision(config_, group_->membership());
    if (config_.threads) cpu::set_threads(*config_.threads);
    datasets_ = load_datasets(config_);
    model_ = make_model(config_, config_.evaluate ? *datasets_.validation : *datasets_.train);
    // The other ranks get rank 0's weights, so the file need not be on their machines.
    if (group_->rank() == 0 && !config_.init_from.empty()) load_weights();
    model_.to(group_->device());
  }

  void load_weights() {
    const Safetensors file = load_safetensors(config_.init_from);
    try {
      model_.load_state_dict(file.tensors);
    } catch (const InputError& error) {
      internal::reject("cannot start {} from {}: {}", config_.arch, config_.init_from,
                       error.what());
    }
  }

  std::string describe_data() const {
    std::string text;
    if (datasets_.train) text = fmt::format("{} training", datasets_.train->size());
    if (datasets_.train && datasets_.validation) text += " and ";
    if (datasets_.validation) text += fmt::format("{} validation", datasets_.validation->size());
    return text + " samples";
  }

  /// The last thing before the work itself, so that bad input leaves no folder behind.
  void open_folder_and_introduce() {
    succeed_together(*group_, [&] {
      if (group_->rank() == 0) folder_.emplace(app_.name, config_);
    });
    const dist::Membership& self = group_->membership();
    Console(true).say(fmt::format("rank {} of {} (local rank {}): {}", self.rank, self.size,
                                  self.local_rank, describe_device(self.device)));
    for (const std::string& note : notes_on_device(config_, self)) console_.say("note: " + note);
    int64_t parameters = 0;
    for (const Variable& parameter : model_.parameters()) parameters += parameter.shape().numel();
    console_.say(fmt::format("{} with {} parameters, on {}: {}", config_.arch, parameters,
                             config_.dataset, describe_data()));
    for (const std::string& note : notes_on(app_, config_)) console_.say("note: " + note);
  }

  RunRecord train(dist::DistributedDataParallel& ddp) {
    const data::DistributedSampler sampler(
        datasets_.train->size(),
        {.rank = group_->rank(), .world_size = group_->size(), .seed = sampler_seed(config_)});
    data::Loader loader(*datasets_.train, sampler,
                        {.batch_size = config_.batch_size,
                         .drop_last = config_.drop_last,
                         .workers = config_.workers,
                         .seed = rng_for(config_, Randomness::augmentation).next(),
                         .transform = config_.no_augment ? nullptr : app_.augmentation,
                         .normalize = app_.normalization,
                         .device = group_->device()});
    const Plan plan = make_plan(config_, loader);
    open_folder_and_introduce();
    console_.show_plan(config_, plan, datasets_.train->size(), group_->size());
    if (plan.steps == 0) return score();

    Reporter reporter(config_, plan, *group_, console_, folder_ ? &*folder_ : nullptr);
    Trainer trainer(config_, plan, ddp, group_->rank(), reporter);
    for (int64_t epoch = 0; !trainer.is_done(); ++epoch) {
      reporter.begin_epoch();
      trainer.train_epoch(loader.epoch(epoch));
      reporter.end_training();
      reporter.end_epoch(validate());
    }
    return reporter.totals();
  }

  RunRecord evaluate() {
    open_folder_and_introduce();
    return score();
  }

  RunRecord score() {
    RunRecord record{.validation = validate()};
    if (record.validation) console_.show(*record.validation);
    return record;
  }

  std::optional<dist::ValidationResult> validate() {
    if (!datasets_.validation) return std::nullopt;
    const data::ValidationSampler sampler(datasets_.validation->size(),
                                          {.batch_size = config_.val_batch_size,
                                           .rank = group_->rank(),
                                           .world_size = group_->size()});
    data::Loader loader(*datasets_.validation, sampler,
                        {.batch_size = config_.val_batch_size,
                         .workers = config_.workers,
                         .normalize = app_.normalization,
                         .device = group_->device()});
    const Autocast autocast(compute_type(config_));
    return dist::validate(model_, loader.epoch(0), *group_);
  }

  void save(const RunRecord& record) {
    if (!folder_) return;
    config_.save_dir = folder_->path();
    folder_->save_results(model_, record, flags_of(app_, config_), group_->membership());
    console_.say("the results are in " + config_.save_dir);
  }

  const App& app_;
  Config config_;
  std::unique_ptr<dist::ProcessGroup> group_;
  Console console_;
  Datasets datasets_;
  nn::Sequential model_;
  std::optional<RunFolder> folder_;
};

int report_failure(const std::exception& error, int status) {
  std::fputs(fmt::format("error: {}\n", error.what()).c_str(), stderr);
  return status;
}

}  // namespace

int run(const App& app, int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // A reader that has gone away is no reason to lose the run.
  try {
    if (const auto config = parse_command_line(app, argc, argv)) Run(app, *config).execute();
    return 0;
  } catch (const InputError& error) {
    return report_failure(error, 2);
  } catch (const std::exception& error) {
    return report_failure(error, 1);
  }
}

}  // namespace lockstep::train
