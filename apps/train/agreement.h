#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/dist/process_group.h"

#include "train/flags.h"

/// Collectives that keep the ranks of one mind, and make them stop together and for one reason.
namespace lockstep::train {

/// Runs `action` on each rank. If it fails on any, all of them throw that error.
void succeed_together(dist::ProcessGroup& group, const std::function<void()>& action);

/// Names each rank's `value`. Empty if it is the same on all.
std::string difference_in(dist::ProcessGroup& group, const std::string& what,
                          const std::string& value);

/// Throws that difference, if there is one.
void require_same(dist::ProcessGroup& group, const std::string& what, const std::string& value);

/// True for a flag that concerns only a rank's own machine, or that rank 0 decides.
bool may_differ_between_ranks(const std::string& flag);

/// Throws if the ranks differ in any other.
void require_same_settings(dist::ProcessGroup& group, const App& app, const Config& config);

/// For a flag that only rank 0 acts on: throws if it would go unheeded.
void require_on_rank_zero_too(dist::ProcessGroup& group, const std::string& flag, bool is_given);

/// Turns on --explain, --trace and --tensorboard if any rank has them.
void share_watching_flags(dist::ProcessGroup& group, Config& config);

// Rank 0's value.
int64_t from_rank_zero(dist::ProcessGroup& group, int64_t value);
std::string from_rank_zero(dist::ProcessGroup& group, std::string bytes);

}  // namespace lockstep::train
