#include "lockstep/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/internal/check.h"

#include "loop/agreement.h"
#include "loop/interrupt_poll.h"
#include "loop/run_context.h"
#include "loop/validator.h"

namespace lockstep::train {

class Trainer::Loop final : public RunContext {
 public:
  using RunContext::RunContext;

  Result run(const std::atomic<int>& signal) {
    internal::require(!std::exchange(has_run_, true), "Trainer: it can run only once");
    // No part of training, so a simulated link should not slow it.
    InterruptPoll interrupts(real_group_, signal);
    succeed_together(tracer_, [&] { notify(&Callback::on_setup); });
    open_folder();
    try {
      notify(&Callback::on_start);
      Result result;
      while (!interrupts.interrupt() && has_epoch_left(result.has_trained)) {
        result.has_trained = true;
        train_epoch(interrupts);
        if (!interrupts.interrupt()) result.validation = validate(interrupts);
        interrupts.interrupt() ? notify(&Callback::on_interrupt) : end_epoch(result.validation);
      }
      if (!result.has_trained) result.validation = validate(interrupts);
      result.final_validations = validate_finally(interrupts);
      result.interrupt = interrupts.interrupt();
      if (step_) result.steps = steps_done() - plan().first_step;
      if (result.steps > 0) result.train = step_->complete(meter_.run_log());
      notify(&Callback::on_end, result);
      return result;
    } catch (const std::exception&) {
      notify(&Callback::on_error);
      throw;
    }
  }

 private:
  void train_epoch(InterruptPoll& interrupts) {
    const int64_t end = std::min((epochs_done() + 1) * plan().steps_per_epoch, plan().last_step);
    average_.begin_steps();
    const int64_t samples = data().train->size();
    notify(&Callback::on_epoch_start);
    internal::require(data().train && data().train->size() == samples,
                      "a callback has changed the size of the training set");
    if (steps_done() < end) step_->start_epoch(data(), steps_done());
    meter_.start_epoch();
    for (interrupts.poll(); steps_done() < end && !interrupts.interrupt();
         interrupts.poll_if_due()) {
      notify(&Callback::on_step_start);
      const int64_t sent_before = tracer_.bytes_sent();
      note_skipped(*data().train, step_->run(progress_.step++, meter_));
      meter_.add_step(tracer_.bytes_sent() - sent_before);
      tracer_.end_step();
      if (steps_done() % options().print_freq == 0) {
        flush();
        notify(&Callback::on_log, step_->complete(meter_.take_step_log()));
      }
      notify(&Callback::on_step_end);
      if (is_checkpoint_due_) save_checkpoint();
    }
    flush();
    step_->end_epoch();
    notify(&Callback::on_steps_end);
    if (!interrupts.interrupt()) dist::check_replicas(model(), tracer_);
    average_.end_steps(tracer_);
  }

  std::optional<Scores> validate(InterruptPoll& interrupts) {
    std::optional<Scores> scores = score(task().evaluate, interrupts);
    if (scores) notify(&Callback::on_validation_end, *scores);
    return scores;
  }

  /// The last checkpoint is safe by now, so a run that is stopped here has only this left to do.
  std::map<std::string, Scores> validate_finally(InterruptPoll& interrupts) {
    std::map<std::string, Scores> all;
    for (const auto& [flag, evaluate] : task().final_validations) {
      if (interrupts.interrupt() || !options().get<bool>(flag)) continue;
      if (std::optional<Scores> scores = score(evaluate, interrupts))
        all[flag] = *std::move(scores);
    }
    return all;
  }

  /// Nothing if there is no validation set, or if an interrupt cuts it short.
  std::optional<Scores> score(const Validator::Evaluate& evaluate, InterruptPoll& interrupts) {
    constexpr int64_t rounds_between_shares = 10;
    if (!data().validation) return std::nullopt;
    Validator validator(task(), evaluate, options(), data(), model(), tracer_);
    for (int64_t round = 1; round <= validator.rounds(); ++round) {
      if (round == 1 ? interrupts.poll() : interrupts.poll_if_due()) return std::nullopt;
      note_skipped(*data().validation, validator.score_round());
      if (round % rounds_between_shares != 0 && round < validator.rounds()) continue;
      try {
        share_skipped();
      } catch (const InputError&) {
        notify(&Callback::on_interrupt);  // All ranks got here, and the training is sound.
        throw;
      }
    }
    return validator.finish();
  }

  /// At --max-steps the epoch is reported, but stays open for a later run to finish.
  void end_epoch(const std::optional<Scores>& scores) {
    // Running statistics that lag behind, or fp16, can overflow in a run that is still sound.
    const bool may_overflow = !model().named_buffers().empty() || options().precision == "fp16";
    if (scores && scores->samples > 0 && !std::isfinite(scores->means.at("loss")) && !may_overflow)
      report_divergence("the validation loss", steps_done());
    const Log log = step_->complete(meter_.epoch_log());
    if (steps_done() == (epochs_done() + 1) * plan().steps_per_epoch) meter_.finish_epoch();
    notify(&Callback::on_epoch_end, log, scores);
  }

  bool has_epoch_left(bool has_trained) {
    if (!step_) return false;
    // An open epoch goes on, if only to be reported, unless this very run stopped in it.
    if (steps_done() > epochs_done() * plan().steps_per_epoch) return !has_trained;
    if (steps_done() == plan().last_step) return false;
    bool stops = false;
    for (const auto& callback : callbacks_) stops |= callback->should_stop(*this);
    return largest_on_any_rank(tracer_, int64_t{stops}) == 0;
  }

  bool has_run_ = false;
};

Trainer::Trainer(Task task, Options options, dist::ProcessGroup& group)
    : loop_(std::make_unique<Loop>(std::move(task), std::move(options), group)) {}

Trainer::~Trainer() = default;

Result Trainer::run(const std::atomic<int>& interrupt) {
  return loop_->run(interrupt);
}

const Options& Trainer::options() const {
  return loop_->options();
}

nn::Module& Trainer::model() {
  return loop_->model();
}

}  // namespace lockstep::train
