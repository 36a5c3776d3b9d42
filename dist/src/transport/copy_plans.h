#pragma once

#include <span>

#include "transport/plan.h"

/// The collectives that add nothing.
namespace lockstep::dist::internal {

/// The root's team deals the shares out, team by team, and all hand theirs out.
Plan plan_broadcast(std::span<std::byte> tensor, int root, const Topology& topology,
                    const Slicing& slicing);

// In both, `rows` has one for each rank, and this rank's is filled in.

/// Whoever has a share in a team gets all its rows. `slicing` is none, or one piece.
Plan plan_small_all_gather(std::span<std::byte> rows, const Topology& topology,
                           const Slicing& slicing);
/// The second half of an all-reduce. A row crosses a link once, and not once for each rank there.
Plan plan_large_all_gather(const Tensor& rows, const Topology& topology);

}  // namespace lockstep::dist::internal
