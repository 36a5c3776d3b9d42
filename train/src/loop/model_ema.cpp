#include "loop/model_ema.h"

#include "lockstep/dist/ddp.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/elementary.h"

#include "text/format.h"

namespace lockstep::train {
namespace {

std::optional<double> decay_of_average(const Options& options) {
  if (!options.get<bool>("model-ema") || options.evaluate) return std::nullopt;
  return options.get<double>("model-ema-decay");
}

}  // namespace

WeightAverage::WeightAverage(const Options& options, nn::Module& model)
    : model_(model), decay_(decay_of_average(options)) {}

void WeightAverage::begin_steps() {
  if (ema_) {
    ema_->swap();
  } else if (decay_) {
    ema_.emplace(model_, *decay_);
  }
  is_in_steps_ = true;
}

void WeightAverage::update() {
  if (ema_) ema_->update();
}

void WeightAverage::end_steps(dist::ProcessGroup& group) {
  is_in_steps_ = false;
  if (!ema_) return;
  dist::broadcast_buffers(model_, group);  // As validation would, if it saw the raw weights.
  ema_->swap();
  dist::broadcast_buffers(model_, group);
}

StateDict WeightAverage::model() const {
  return ema_ && is_in_steps_ ? ema_->state_dict() : model_.state_dict();
}

StateDict WeightAverage::raw_model() const {
  if (!decay_) return {};
  return ema_ && !is_in_steps_ ? ema_->state_dict() : model_.state_dict();
}

void WeightAverage::load_from(const Checkpoint& checkpoint) {
  if (decay_) ema_.emplace(model_, *decay_).load_state_dict(checkpoint.raw_model);
}

std::optional<std::string> note_on_model_ema(const Options& options, const Plan& plan) {
  constexpr double least_noted_share = 0.02;
  const std::optional<double> decay = decay_of_average(options);
  const int64_t steps = plan.last_step - plan.first_step;
  if (!decay || steps == 0) return std::nullopt;
  const double share = internal::elementary::pow(*decay, steps);
  if (share < least_noted_share) return std::nullopt;
  return fmt::format(
      "after {}, the initial weights are still {:.0f}% of the average that is validated and saved; "
      "train for longer, or choose a --model-ema-decay below {}",
      counted(steps, "step"), 100 * share, *decay);
}

}  // namespace lockstep::train
