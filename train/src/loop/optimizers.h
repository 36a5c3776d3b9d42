#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/nn/schedule.h"
#include "lockstep/train/options.h"

/// What --optimizer and --lr-schedule can name.
namespace lockstep::train {

struct OptimizerTraits {
  /// A task's default rate suits one family. With another, the rate and Nesterov start as below.
  std::string_view family;
  double lr = 1e-3;
  bool has_momentum = false;
  bool nesterov = false;
};

std::vector<std::string> optimizer_names();
const OptimizerTraits& traits_of_optimizer(const std::string& name);
/// With --shard-optimizer, it is sharded over the `ranks`.
std::unique_ptr<nn::Optimizer> make_optimizer(const Options& options,
                                              const std::vector<nn::ParameterGroup>& groups,
                                              dist::ProcessGroup& ranks);

std::vector<std::string> schedule_names();
/// The epochs that --milestones lists, in order. Throws an InputError if they are not numbers.
std::vector<int64_t> milestones_of(const Options& options);
/// With its warm-up.
nn::Schedule make_schedule(const Options& options, int64_t steps_per_epoch);
/// Whether another --epochs gives the same step another learning rate.
bool schedule_follows_epochs(const Options& options);

}  // namespace lockstep::train
