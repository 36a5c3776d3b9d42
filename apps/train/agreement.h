#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/dist/process_group.h"

#include "train/flags.h"

/// Collectives that make the ranks stop together, for one reason, before training starts.
namespace lockstep::train {

/// Runs `action` on each rank. If it fails on any, all of them throw that error.
void succeed_together(dist::ProcessGroup& group, const std::function<void()>& action);

/// Throws unless `value` is the same on all ranks.
void require_same(dist::ProcessGroup& group, const std::string& what, const std::string& value);

/// Throws if the ranks differ in a flag that bears on the result.
void require_same_flags(dist::ProcessGroup& group, const std::vector<Flag>& flags);

/// Rank 0's `value`.
int64_t from_rank_zero(dist::ProcessGroup& group, int64_t value);

}  // namespace lockstep::train
