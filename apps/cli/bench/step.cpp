#include "bench/step.h"

#include <fstream>
#include <optional>

#include "lockstep/autograd/autocast.h"
#include "lockstep/internal/check.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/loss_scaler.h"

#include "bench/layers.h"
#include "bench/made_up_data.h"
#include "bench/step_clock.h"
#include "loop/device.h"
#include "loop/optimizers.h"
#include "loop/step.h"

namespace lockstep::cli::bench {
namespace {

/// The trainer's step, with a clock in place of its reporter.
class TimedTraining {
 public:
  TimedTraining(const Request& request, dist::ProcessGroup& group, StepClock& clock)
      : config_(config_of(request)),
        clock_(clock),
        group_(group, clock),
        data_(request, group.membership()),
        model_(make_model(request, group.device())),
        ddp_(model_, group_, train::ddp_options(config_)),
        optimizer_(train::make_optimizer(config_, {{.parameters = model_.parameters()}})) {
    if (config_.precision == "fp16") scaler_.emplace(model_, *optimizer_);
  }

  void step() {
    clock_.begin_step();
    const auto [images, labels] = data_.next_batch();
    clock_.charge(Part::data);

    optimizer_->zero_grad();
    if (scaler_) scaler_->begin_step();
    clock_.charge(Part::optimizer);

    const Variable loss = loss_of(images, labels);
    clock_.charge(Part::forward);

    loss.backward();
    clock_.charge(Part::backward);

    scaler_ ? scaler_->step() : optimizer_->step();
    clock_.charge(Part::optimizer);
  }

 private:
  Variable loss_of(const Tensor& images, const Tensor& labels) {
    const Autocast autocast(train::compute_type(config_));
    const Variable loss = nn::cross_entropy(ddp_(images), labels);
    return scaler_ ? scaler_->scale(loss) : loss;
  }

  train::Options config_;
  StepClock& clock_;
  TimedGroup group_;
  MadeUpData data_;
  nn::Sequential model_;
  dist::DistributedDataParallel ddp_;
  std::unique_ptr<nn::Optimizer> optimizer_;
  std::optional<nn::LossScaler> scaler_;
};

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

Values config_of_step(const Request& request) {
  Values config = {{"arch", request.arch},
                   {"dataset", request.dataset},
                   {"image_size", request.image_size},
                   {"batch_size", request.batch_size},
                   {"workers", int64_t{request.workers}},
                   {"no_augment", request.no_augment},
                   {"optimizer", request.optimizer},
                   {"sync", request.sync}};
  if (request.sync != "naive") config["bucket_mb"] = request.bucket_mb;
  return config;
}

}  // namespace

Results measure_step(const Request& request, dist::ProcessGroup& group) {
  StepClock clock(group.device());
  TimedTraining training(request, group, clock);
  const auto time_steps = [&](double seconds, bool waits) {
    return time_calls(group, [&] { training.step(); },
                      {.seconds = seconds, .when_warm = [&] { clock.reset(waits); }});
  };
  const Timing timing = time_steps(request.seconds, false);
  if (group.device() != Device::cpu()) time_steps(request.seconds / 3, true);

  const auto images = static_cast<double>(request.global_batch_size);
  const auto tensor_bytes = static_cast<int64_t>(memory_stats(group.device()).peak_used_bytes);
  const int64_t resident_bytes = peak_resident_bytes();  // Before layers_of() adds to both.
  const double flop = images * static_cast<double>(training_flop(layers_of(request)));
  return {{.kind = "step",
           .name = fmt::format("{} {} {}px {}x{}", request.arch, request.dataset,
                               request.image_size, request.ranks, request.batch_size),
           .config = config_of_step(request),
           .seconds = timing,
           .parts = clock.split(timing.median),
           .figures = {{"images_per_second", images / timing.median},
                       {"flop", flop},
                       {"flop_per_second", flop / timing.median},
                       {"peak_resident_bytes", sum_over(group, resident_bytes)},
                       {"peak_tensor_bytes", sum_over(group, tensor_bytes)}}}};
}

}  // namespace lockstep::cli::bench
