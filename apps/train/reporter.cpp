#include "train/reporter.h"

#include <cmath>
#include <utility>

#include "lockstep/internal/check.h"

#include "train/agreement.h"

namespace lockstep::train {

double Reporter::Stretch::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Reporter::Reporter(const Config& config, const Plan& plan, dist::ProcessGroup& group,
                   Console& console, RunFolder* folder)
    : plan_(plan),
      group_(group),
      console_(console),
      folder_(folder),
      print_freq_(from_rank_zero(group, config.print_freq)) {}

void Reporter::begin_epoch() {
  ++epoch_.epoch;
  this_epoch_ = since_record_ = {};
}

void Reporter::batch_done(const Tensor& loss, int64_t samples) {
  for (Stretch* stretch : {&since_record_, &this_epoch_}) {
    stretch->loss.add(loss, samples);
    stretch->images += samples * group_.size();
  }
}

void Reporter::step_done(double lr) {
  const int64_t step = ++totals_.steps;
  if (console_.wants_progress()) {
    const double seconds = earlier_seconds_ + this_epoch_.seconds();
    console_.show_progress(
        {.epoch = epoch_.epoch,
         .step_in_epoch = (step - 1) % plan_.steps_per_epoch + 1,
         .loss = this_epoch_.loss.local(),
         .images_per_second = static_cast<double>(this_epoch_.images) / this_epoch_.seconds(),
         .seconds_left =
             seconds * static_cast<double>(plan_.steps - step) / static_cast<double>(step)});
  }
  if (step % print_freq_ != 0) return;

  const double loss = checked_loss(since_record_);
  const StepRecord record{epoch_.epoch,
                          step,
                          lr,
                          loss,
                          static_cast<double>(since_record_.images) / since_record_.seconds(),
                          scaling()};
  since_record_ = {};
  console_.show(record);
  if (folder_) folder_->append(record);
}

void Reporter::end_training() {
  synchronize(group_.device());
  epoch_.step = totals_.steps;
  epoch_.seconds = this_epoch_.seconds();
  epoch_.images_per_second = static_cast<double>(this_epoch_.images) / epoch_.seconds;
  epoch_.loss = checked_loss(this_epoch_);

  earlier_images_ += this_epoch_.images;
  earlier_seconds_ += epoch_.seconds;
  totals_.loss = epoch_.loss;
  totals_.scaling = scaling();
  totals_.images_per_second = static_cast<double>(earlier_images_) / earlier_seconds_;
}

void Reporter::end_epoch(std::optional<dist::ValidationResult> validation) {
  totals_.validation = epoch_.validation = std::move(validation);
  console_.show(epoch_);
  if (folder_) folder_->append(epoch_);
}

double Reporter::checked_loss(const Stretch& stretch) {
  const double loss = stretch.loss.reduce(group_);
  internal::require(std::isfinite(loss) || (scaler_ != nullptr && !scaler_->is_at_min_scale()),
                    "the loss is not finite by step {}: training has diverged; try a smaller --lr",
                    totals_.steps);
  return loss;
}

std::optional<Scaling> Reporter::scaling() const {
  if (scaler_ == nullptr) return std::nullopt;
  return Scaling{scaler_->current_scale(), scaler_->skipped_steps()};
}

}  // namespace lockstep::train
