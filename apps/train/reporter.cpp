#include "train/reporter.h"

#include <cmath>
#include <utility>

#include "lockstep/internal/check.h"

#include "train/agreement.h"
#include "train/run_files.h"

namespace lockstep::train {
namespace {

/// Leaves out the batches that overflowed in fp16.
void add(Tally& tally, const std::vector<BatchLoss>& batches) {
  for (const auto [mean, samples] : batches) {
    if (!std::isfinite(mean)) continue;
    tally.sum += mean * static_cast<double>(samples);
    tally.samples += samples;
  }
}

template <typename Record>
void publish(Rank& rank, const Record& record) {
  rank.console.show(record);
  rank.with_folder([&](RunFolder& folder) {
    folder.append_to_metrics(metrics_line(record, rank.link_label()));
    if (rank.tensorboard) rank.tensorboard->add(record);
  });
}

}  // namespace

void report_divergence(const std::string& what, int64_t step) {
  internal::fail(
      "{} is not finite by step {}: training has diverged; start a new run with a smaller --lr",
      what, step);
}

Reporter::Reporter(Rank& rank, const Plan& plan, RunState& state)
    : rank_(rank),
      plan_(plan),
      state_(state),
      print_freq_(from_rank_zero(*rank.group, rank.config.print_freq)),
      log_(plan.shards, rank.group->device()) {}

void Reporter::begin_epoch() {
  since_record_ = {};
  clock_start_ = Clock::now();
}

void Reporter::batch_done(int shard, const Tensor& loss, int64_t samples) {
  log_.add(shard, loss, samples);
}

void Reporter::step_done(double lr) {
  if (rank_.console.wants_progress()) show_progress();
  if (state_.step % print_freq_ != 0) return;

  catch_up();
  const StepRecord record{.epoch = state_.epochs_done + 1,
                          .step = state_.step,
                          .lr = lr,
                          .loss = std::exchange(state_.loss_since_record, {}).mean(),
                          .images_per_second = std::exchange(since_record_, {}).images_per_second(),
                          .scaling = scaling()};
  publish(rank_, record);
}

void Reporter::catch_up() {
  rank_.share_bad_pictures();
  const std::vector<BatchLoss> batches = log_.collect(*rank_.group);
  Effort effort{.seconds = seconds_on_clock()};
  clock_start_ = Clock::now();
  const bool may_overflow = scaler_ != nullptr && !scaler_->is_at_min_scale();
  for (const auto [mean, samples] : batches) {
    if (!std::isfinite(mean) && !may_overflow) report_divergence("the loss", state_.step);
    effort.images += samples;
  }
  add(state_.loss_since_record, batches);
  add(state_.loss_in_epoch, batches);
  since_record_ = since_record_ + effort;
  state_.in_epoch = state_.in_epoch + effort;
}

void Reporter::report_epoch(const std::optional<dist::ValidationResult>& validation,
                            std::vector<TimeSplit> time_by_rank) {
  const EpochRecord record{.epoch = state_.epochs_done + 1,
                           .step = state_.step,
                           .loss = state_.loss_in_epoch.mean(),
                           .images_per_second = state_.in_epoch.images_per_second(),
                           .seconds = state_.in_epoch.seconds,
                           .validation = validation,
                           .time_by_rank = std::move(time_by_rank)};
  publish(rank_, record);
}

RunRecord Reporter::totals() const {
  if (state_.step == plan_.first_step) return {};
  const bool is_mid_epoch = state_.in_epoch.images > 0;
  return {.steps = state_.step - plan_.first_step,
          .loss = (is_mid_epoch ? state_.loss_in_epoch : state_.loss_in_last_epoch).mean(),
          .images_per_second = (state_.in_earlier_epochs + state_.in_epoch).images_per_second(),
          .scaling = scaling()};
}

double Reporter::seconds_on_clock() const {
  return std::chrono::duration<double>(Clock::now() - clock_start_).count();
}

void Reporter::show_progress() const {
  Tally loss = state_.loss_in_epoch;
  add(loss, log_.own());
  const int64_t steps_in_epoch = state_.step - state_.epochs_done * plan_.steps_per_epoch;
  const Effort in_epoch{
      plan_.shards * std::min(steps_in_epoch * plan_.samples_per_step, plan_.samples_per_shard),
      state_.in_epoch.seconds + seconds_on_clock()};
  const double seconds_per_step = (state_.in_earlier_epochs + in_epoch).seconds /
                                  static_cast<double>(state_.step - plan_.first_step);
  rank_.console.show_progress(
      {.epoch = state_.epochs_done + 1,
       .step_in_epoch = steps_in_epoch,
       .loss = loss.mean(),
       .images_per_second = in_epoch.images_per_second(),
       .seconds_left = seconds_per_step * static_cast<double>(plan_.last_step - state_.step)});
}

std::optional<Scaling> Reporter::scaling() const {
  if (scaler_ == nullptr) return std::nullopt;
  return Scaling{scaler_->current_scale(), scaler_->skipped_steps()};
}

}  // namespace lockstep::train
