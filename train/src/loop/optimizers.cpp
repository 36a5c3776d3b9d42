#include "loop/optimizers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "lockstep/dist/zero_redundancy_optimizer.h"
#include "lockstep/internal/table.h"
#include "lockstep/nn/muon.h"

#include "options/flag.h"

namespace lockstep::train {
namespace {

using Groups = std::vector<nn::ParameterGroup>;

struct OptimizerRow {
  const char* name;
  std::unique_ptr<nn::Optimizer> (*make)(const Groups&, const Options&);
  OptimizerTraits traits;
};

template <typename Sgd, typename SgdOptions>
std::unique_ptr<nn::Optimizer> make_sgd(const Groups& groups, const Options& options) {
  return std::make_unique<Sgd>(groups, SgdOptions{.lr = options.lr,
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
    {"sgd", make_sgd<nn::Sgd, nn::SgdOptions>, {.family = "sgd", .has_momentum = true}},
    {"adam", make_adam<nn::Adam, nn::AdamOptions>, {.family = "adam"}},
    {"adamw", make_adam<nn::AdamW, nn::AdamWOptions>, {.family = "adam"}},
    {"muon",
     make_sgd<nn::Muon, nn::MuonOptions>,
     {.family = "muon", .lr = nn::MuonOptions().lr, .has_momentum = true, .nesterov = true}},
});

struct ScheduleRow {
  const char* name;
  bool follows_epochs;
  nn::Schedule (*make)(const Options&, int64_t steps_per_epoch);
};

nn::Schedule make_step_schedule(const Options& options, int64_t steps_per_epoch) {
  const double factor = options.is_set("lr-gamma") ? options.get<double>("lr-gamma") : 0.1;
  if (!options.is_set("milestones"))
    return nn::step_schedule(options.lr, 30 * steps_per_epoch, factor);
  std::vector<int64_t> steps = milestones_of(options);
  for (int64_t& milestone : steps) milestone *= steps_per_epoch;
  return nn::multi_step_schedule(options.lr, steps, factor);
}

constexpr auto schedules = std::to_array<ScheduleRow>({
    {"constant", false, [](const Options& o, int64_t) { return nn::constant_schedule(o.lr); }},
    {"step", false, make_step_schedule},
    {"linear", true,
     [](const Options& o, int64_t epoch) { return nn::linear_schedule(o.lr, o.epochs * epoch); }},
    {"cosine", true,
     [](const Options& o, int64_t epoch) { return nn::cosine_schedule(o.lr, o.epochs * epoch); }},
});

}  // namespace

std::vector<std::string> optimizer_names() {
  return internal::names_in(optimizers);
}

const OptimizerTraits& traits_of_optimizer(const std::string& name) {
  return internal::row_named(optimizers, name).traits;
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

std::vector<int64_t> milestones_of(const Options& options) {
  static const Flag one{"milestones", int64_t{0}, "", {1, 1e9}};
  std::vector<int64_t> epochs;
  std::istringstream parts(options.get<std::string>("milestones") + ",");
  try {
    for (std::string part; std::getline(parts >> std::ws, part, ',');)
      epochs.push_back(std::get<int64_t>(parse_value(one, part)));
  } catch (const InputError& error) {
    internal::reject("--milestones: {}", error.what());
  }
  std::ranges::sort(epochs);
  return epochs;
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
