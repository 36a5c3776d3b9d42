#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/nn/schedule.h"
#include "lockstep/train/options.h"

/// What --optimizer and --lr-schedule can name.
namespace lockstep::train {

std::vector<std::string> optimizer_names();
/// With --shard-optimizer, it is sharded over the `ranks`.
std::unique_ptr<nn::Optimizer> make_optimizer(const Options& options,
                                              const std::vector<nn::ParameterGroup>& groups,
                                              dist::ProcessGroup& ranks);

std::vector<std::string> schedule_names();
/// With its warm-up.
nn::Schedule make_schedule(const Options& options, int64_t steps_per_epoch);
/// Whether another --epochs gives the same step another learning rate.
bool schedule_follows_epochs(const Options& options);

}  // namespace lockstep::train
