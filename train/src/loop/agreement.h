#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/dist/process_group.h"

/// Collectives that keep the ranks agreed, and make them fail together and for one reason.
namespace lockstep::train {

/// Runs `action` on each rank. If it fails on any, all of them throw that error.
void succeed_together(dist::ProcessGroup& group, const std::function<void()>& action);

/// Names each rank's `value`. Empty if it is the same on all.
std::string difference_in(dist::ProcessGroup& group, const std::string& what,
                          const std::string& value);

/// Throws that difference, if there is one.
void require_same(dist::ProcessGroup& group, const std::string& what, const std::string& value);

int64_t largest_on_any_rank(dist::ProcessGroup& group, int64_t value);

// Rank 0's value.
int64_t from_rank_zero(dist::ProcessGroup& group, int64_t value);
std::string from_rank_zero(dist::ProcessGroup& group, std::string bytes);
std::string from_rank(dist::ProcessGroup& group, int root, std::string bytes);

/// Such as "rank 0, rank 1 and rank 3". `values` is by rank, and has `value`.
std::string ranks_with(const std::string& value, const std::vector<std::string>& values);

// Several strings as one, to send them together. Packed strings may be joined.
std::string pack_strings(const std::vector<std::string_view>& strings);
std::vector<std::string> unpack_strings(std::string_view bytes);

}  // namespace lockstep::train
