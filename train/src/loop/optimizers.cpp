#include "loop/optimizers.h"

#include <array>
#include <cmath>

#include "lockstep/dist/zero_redundancy_optimizer.h"
#include "lockstep/internal/table.h"

namespace lockstep::train {
namespace {

using Groups = std::vector<nn::ParameterGroup>;

struct OptimizerRow {
  const char* name;
  std::unique_ptr<nn::Optimizer> (*make)(const Groups&, const Options&);
};

std::unique_ptr<nn::Optimizer> make_sgd(const Groups& groups, const Options& options) {
  return std::make_unique<nn::Sgd>(groups, nn::SgdOptions{.lr = options.lr,
                                                          .momentum = options.momentum.value_or(0),
                                                          .weight_decay = options.weight_decay,
                                                          .nesterov = options.nesterov});
}

template <typename Adam, typename AdamOptions>
std::unique_ptr<nn::Optimizer> make_adam(const Groups& groups, const Options& options) {
  return std::make_unique<Adam>(
      groups, AdamOptions{.lr = options.lr, .weight_decay = options.weight_decay});
}

constexpr auto optimizers = std::to_array<OptimizerRow>({
    {"sgd", make_sgd},
    {"adam", make_adam<nn::Adam, nn::AdamOptions>},
    {"adamw", make_adam<nn::AdamW, nn::AdamWOptions>},
});

struct ScheduleRow {
  const char* name;
  bool follows_epochs;
  nn::Schedule (*make)(const Options&, int64_t steps_per_epoch);
};

constexpr auto schedules = std::to_array<ScheduleRow>({
    {"constant", false, [](const Options& o, int64_t) { return nn::constant_schedule(o.lr); }},
    {"step", false,
     [](const Options& o, int64_t epoch) { return nn::step_schedule(o.lr, 30 * epoch); }},
    {"cosine", true,
     [](const Options& o, int64_t epoch) { return nn::cosine_schedule(o.lr, o.epochs * epoch); }},
});

}  // namespace

std::vector<std::string> optimizer_names() {
  return internal::names_in(optimizers);
}

std::unique_ptr<nn::Optimizer> make_optimizer(const Options& options, const Groups& groups,
                                              dist::ProcessGroup& ranks) {
  const auto make = [&](const Groups& own) {
    return internal::row_named(optimizers, options.optimizer).make(own, options);
  };
  if (!options.get<bool>("shard-optimizer")) return make(groups);
  return std::make_unique<dist::ZeroRedundancyOptimizer>(groups, ranks, make);
}

std::vector<std::string> schedule_names() {
  return internal::names_in(schedules);
}

nn::Schedule make_schedule(const Options& options, int64_t steps_per_epoch) {
  return nn::with_warmup(
      internal::row_named(schedules, options.lr_schedule).make(options, steps_per_epoch),
      std::llround(options.warmup_epochs * static_cast<double>(steps_per_epoch)));
}

bool schedule_follows_epochs(const Options& options) {
  return internal::row_named(schedules, options.lr_schedule).follows_epochs;
}

}  // namespace lockstep::train
