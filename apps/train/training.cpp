#include "train/training.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/tensor/ops.h"

#include "train/agreement.h"
#include "train/image_sizes.h"
#include "train/validate.h"

namespace lockstep::train {
namespace {

std::deque<Shard> open_shards(Rank& rank, const std::vector<int>& numbers) {
  std::deque<Shard> shards;
  for (const int number : numbers) shards.emplace_back(rank, number, std::ssize(numbers));
  return shards;
}

/// The loss comes before a step's update, so it cannot vouch for the latest one.
void require_finite(const StateDict& weights, int64_t step) {
  for (const auto& [name, tensor] : weights) {
    if (!std::isfinite(max(abs(tensor)).item())) report_divergence(name, step);
  }
}

/// A ResNet's last maps are 32 times smaller than a photo, and batch norm needs two values.
void require_enough_for_batch_norm(const Rank& rank, const Plan& plan) {
  const Config& config = rank.config;
  const bool reaches_single_sample =
      config.batch_size == 1 || (plan.samples_per_shard % config.batch_size == 1 &&
                                 plan.last_step - plan.first_step >= plan.steps_per_epoch);
  if (!rank.app.reads_folders() || !config.arch.starts_with("resnet") || config.sync_bn ||
      !reaches_single_sample)
    return;
  if (size_in_epoch(parse_image_sizes(config.image_size, config.arch), config.start_epoch) > 32)
    return;
  internal::reject(
      "a batch would have a single sample, too few for batch norm at an --image-size of 32 or "
      "less; choose another --batch-size, or add --drop-last");
}

}  // namespace

Training::Training(Rank& rank, dist::DistributedDataParallel& model)
    : rank_(rank),
      shards_(open_shards(rank, model.own_virtual_ranks())),
      plan_(make_plan(rank.config, rank.virtual_ranks(), shards_.front().loader())),
      details_{.buckets = model.buckets()},
      observer_(rank),
      reporter_(rank, plan_, state_),
      trainer_(rank.config, plan_, model, *rank.group, reporter_),
      stop_(*rank.real_group),  // No part of training, so a simulated link should not slow it.
      checkpoint_every_(from_rank_zero(*rank.group, rank.config.checkpoint_every.value_or(0))) {
  require_enough_for_batch_norm(rank, plan_);
  if (rank.origin) {
    state_ = rank.origin->checkpoint.state;
    rank.bad_pictures.skipped = state_.skipped_pictures;
    trainer_.load_from(rank.origin->checkpoint);
    state_.is_stretched = state_.is_stretched || stretches_schedule(rank.config, *rank.origin);
  } else {
    state_.step = plan_.first_step;
    state_.epochs_done = state_.best_epoch = rank.config.start_epoch;
  }
  if (state_.step > plan_.last_step) {
    internal::reject("cannot resume: the checkpoint is at step {}, past --max-steps {}",
                     state_.step - plan_.first_step, plan_.last_step - plan_.first_step);
  }
  details_.reproduction = reproduction_of(rank, state_.is_stretched);
  rank.set_image_size_for(std::max(state_.step - 1, plan_.first_step) / plan_.steps_per_epoch);
}

void Training::run() {
  introduce();
  if (is_out_of_patience() || (state_.step == plan_.last_step && is_between_epochs())) {
    validation_ = validate(rank_, &stop_);
    if (validation_) rank_.publish(*validation_, state_.step);
    save_checkpoint();
  } else {
    do {
      train_epoch();
      if (!stop_.heard()) end_epoch();
      save_checkpoint();
      observer_.end_saving();
    } while (!stop_.heard() && state_.step < plan_.last_step && !is_out_of_patience());
  }
  observer_.end_run();
  if (is_out_of_patience() && state_.step < plan_.last_step) {
    rank_.console.say(
        fmt::format("stopping early: top-1 has not improved since epoch {}", state_.best_epoch));
  }
}

RunRecord Training::record() const {
  RunRecord record = reporter_.totals();
  record.validation = validation_;
  return record;
}

bool Training::is_between_epochs() const {
  return state_.step == state_.epochs_done * plan_.steps_per_epoch;
}

bool Training::is_out_of_patience() const {
  const std::optional<int64_t>& patience = rank_.config.patience;
  return patience && state_.epochs_done - state_.best_epoch >= *patience;
}

void Training::introduce() {
  rank_.open_folder_and_introduce();
  rank_.console.show_plan(rank_.config, plan_, rank_.datasets.train->size(), rank_.group->size());
  if (rank_.origin) {
    rank_.console.say(
        fmt::format("resuming after step {}, from {}", state_.step, rank_.origin->path.string()));
  } else if (!rank_.config.resume.empty() || rank_.config.is_restart) {
    rank_.console.say(fmt::format("there is no checkpoint in {} yet, so this is a new run",
                                  rank_.config.save_dir));
  }
  rank_.origin.reset();
  if (rank_.folder && state_.saved_top1 >= 0 && !exists(rank_.folder->path() / best_name)) {
    rank_.console.say(
        fmt::format("note: the best weights so far, with {} correct, are not beside the "
                    "checkpoint; {} will be the best from here on",
                    state_.saved_top1, best_name));
    state_.saved_top1 = -1;
  }
  rank_.with_folder([&](RunFolder& folder) {
    details_.sharding.emplace(rank_.config, plan_, rank_.datasets.train->size(),
                              std::min(state_.epochs_done, rank_.config.epochs - 1));
    folder.write(details_name, details_text(rank_, details_, std::nullopt));
  });
  std::vector<int> own(shards_.size());
  std::ranges::transform(shards_, own.begin(), &Shard::number);
  observer_.explain_plan(details_, own);
}

void Training::train_epoch() {
  const int64_t first_step = state_.epochs_done * plan_.steps_per_epoch;
  const int64_t end = std::min(first_step + plan_.steps_per_epoch, plan_.last_step);
  rank_.set_image_size_for(state_.epochs_done);
  for (Shard& shard : shards_) {
    shard.begin_epoch(state_.epochs_done, (state_.step - first_step) * rank_.config.accumulate);
  }
  reporter_.begin_epoch();
  observer_.begin_epoch(state_.epochs_done + 1);
  for (stop_.ask_now(); state_.step < end && !stop_.heard(); stop_.ask_now_and_then()) {
    observer_.begin_step(state_.step + 1);
    const double lr = trainer_.step(state_.step++, shards_);
    observer_.end_step();
    reporter_.step_done(lr);
    if (checkpoint_every_ > 0 && state_.step % checkpoint_every_ == 0 && state_.step < end) {
      reporter_.catch_up();
      save_checkpoint();
    }
  }
  reporter_.catch_up();
  observer_.end_steps();
}

/// At --max-steps the epoch is reported, but stays open for a later run to finish.
void Training::end_epoch() {
  dist::check_replicas(rank_.model, *rank_.group);
  try {
    validation_ = validate(rank_, &stop_);
  } catch (const StoppedByPicture&) {
    save_checkpoint();  // The epoch's training is sound.
    throw;
  }
  observer_.end_validation();
  if (stop_.heard()) return;
  // Running statistics that lag behind, or fp16, can overflow in a run that is still sound.
  const bool may_overflow =
      !rank_.model.named_buffers().empty() || rank_.config.precision == "fp16";
  if (validation_ && validation_->samples > 0 && !std::isfinite(validation_->loss) &&
      !may_overflow) {
    report_divergence("the validation loss", state_.step);
  }
  reporter_.report_epoch(validation_, observer_.time_by_rank());

  const int64_t top1 = validation_ ? validation_->correct_top1 : -1;
  rank_.save_with([&](RunFolder& folder) {
    if (top1 <= state_.saved_top1) return;
    require_finite(rank_.model.state_dict(), state_.step);
    const std::string weights = encode_weights(rank_.model, rank_.card);
    folder.write(best_name, weights);
    state_.saved_sha256 = internal::Digest().add(weights).finish();
    state_.saved_top1 = top1;
  });

  if (state_.step < (state_.epochs_done + 1) * plan_.steps_per_epoch) return;
  ++state_.epochs_done;
  if (top1 > state_.best_top1) {
    state_.best_top1 = top1;
    state_.best_epoch = state_.epochs_done;
  }
  state_.loss_since_record = {};
  state_.loss_in_last_epoch = std::exchange(state_.loss_in_epoch, {});
  state_.in_earlier_epochs = state_.in_earlier_epochs + std::exchange(state_.in_epoch, {});
}

void Training::save_checkpoint() {
  rank_.save_with([&](RunFolder& folder) {
    state_.skipped_pictures = rank_.bad_pictures.skipped;
    Checkpoint checkpoint{.app = rank_.app.name,
                          .job_name = rank_.config.job_name,
                          .settings = settings_of(rank_.app, rank_.config),
                          .data = rank_.datasets.fingerprints,
                          .card = rank_.card,
                          .platform = rank_.platform,
                          .state = state_,
                          .model = rank_.model.state_dict()};
    trainer_.save_to(checkpoint);
    require_finite(checkpoint.model, state_.step);
    folder.write(checkpoint_name, encode_checkpoint(checkpoint));
  });
}

}  // namespace lockstep::train
