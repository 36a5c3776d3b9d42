#include "loop/loss_meter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::train {
namespace {

/// Leaves out a batch that overflowed in fp16.
void add_batch(LossSum& total, float mean, int64_t samples) {
  if (!std::isfinite(mean)) return;
  total.sum += mean * static_cast<double>(samples);
  total.samples += samples;
}

}  // namespace

void report_divergence(const std::string& what, int64_t step) {
  internal::fail(
      "{} is not finite by step {}: training has diverged; start a new run with a smaller --lr",
      what, step);
}

LossMeter::LossMeter(const Plan& plan, Progress& progress, Device device)
    : plan_(plan), progress_(progress), losses_(Tensor::zeros({1024}, {.device = device})) {}

void LossMeter::start_epoch() {
  since_log_ = {};
  flushed_at_ = Clock::now();
}

void LossMeter::add(int virtual_rank, const Tensor& mean_loss, int64_t samples) {
  if (std::ssize(batches_) == losses_.numel()) losses_ = cat({losses_, losses_});
  losses_.select(0, std::ssize(batches_)).copy_from(mean_loss);
  batches_.push_back({virtual_rank, samples});
}

void LossMeter::add_step(int64_t bytes_sent) {
  unflushed_ = unflushed_ + Throughput{.steps = 1, .bytes_sent = bytes_sent};
}

void LossMeter::flush(dist::ProcessGroup& group, bool may_overflow) {
  // A column for each virtual rank, so that the order of the sum does not depend on who ran which.
  // All have had equally many batches, of the same sizes.
  const size_t columns = plan_.virtual_ranks;
  std::vector<float> table;
  std::vector<int64_t> samples_by_row;
  std::vector<size_t> rows_filled(columns);
  for (size_t i = 0; const float loss : own_losses()) {
    const auto [column, samples] = batches_[i++];
    const size_t row = rows_filled[column]++;
    if (row == samples_by_row.size()) samples_by_row.push_back(samples);
    table.resize(samples_by_row.size() * columns);
    table[row * columns + column] = loss;
  }
  batches_.clear();
  const Tensor whole = Tensor::from(table);
  group.all_reduce(whole).wait();  // Each cell is zero on all ranks but one.

  Throughput done = std::exchange(unflushed_, {});
  done.seconds = unflushed_seconds();
  flushed_at_ = Clock::now();
  for (size_t cell = 0; const float loss : whole.to_vector()) {
    if (!std::isfinite(loss) && !may_overflow) report_divergence("the loss", progress_.step);
    const int64_t samples = samples_by_row[cell++ / columns];
    add_batch(progress_.loss_since_log, loss, samples);
    add_batch(progress_.loss_in_epoch, loss, samples);
    done.samples += samples;
  }
  since_log_ = since_log_ + done;
  progress_.in_epoch = progress_.in_epoch + done;
}

Log LossMeter::take_step_log() {
  return log_of(std::exchange(progress_.loss_since_log, {}), std::exchange(since_log_, {}));
}

Log LossMeter::epoch_log() const {
  return log_of(progress_.loss_in_epoch, progress_.in_epoch);
}

Log LossMeter::run_log() const {
  const bool is_mid_epoch = progress_.in_epoch.samples > 0;
  return log_of(is_mid_epoch ? progress_.loss_in_epoch : progress_.loss_in_last_epoch,
                progress_.in_earlier_epochs + progress_.in_epoch);
}

void LossMeter::finish_epoch() {
  ++progress_.epochs_done;
  progress_.loss_since_log = {};
  progress_.loss_in_last_epoch = std::exchange(progress_.loss_in_epoch, {});
  progress_.in_earlier_epochs = progress_.in_earlier_epochs + std::exchange(progress_.in_epoch, {});
}

Log LossMeter::estimate() const {
  LossSum loss = progress_.loss_in_epoch;
  for (size_t i = 0; const float own : own_losses()) add_batch(loss, own, batches_[i++].samples);
  const int64_t steps = progress_.step - progress_.epochs_done * plan_.steps_per_epoch;
  const int64_t samples = std::min(steps * plan_.samples_per_step, plan_.samples_per_epoch);
  Log log = log_of(
      loss, {plan_.virtual_ranks * samples, progress_.in_epoch.seconds + unflushed_seconds()});
  log.seconds += progress_.in_earlier_epochs.seconds;
  return log;
}

std::vector<float> LossMeter::own_losses() const {
  return losses_.slice(0, 0, std::ssize(batches_)).to_vector();
}

double LossMeter::unflushed_seconds() const {
  return std::chrono::duration<double>(Clock::now() - flushed_at_).count();
}

Log LossMeter::log_of(const LossSum& loss, const Throughput& throughput) const {
  return {.epoch = (progress_.step - 1) / plan_.steps_per_epoch + 1,
          .step = progress_.step,
          .loss = loss.mean(),
          .samples_per_second = throughput.per_second(),
          .seconds = throughput.seconds,
          .bytes_sent_per_step =
              static_cast<double>(throughput.bytes_sent) / static_cast<double>(throughput.steps)};
}

}  // namespace lockstep::train
