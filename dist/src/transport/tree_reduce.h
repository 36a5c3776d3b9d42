#pragma once

#include <cstddef>
#include <span>

#include "lockstep/dist/process_group.h"

namespace lockstep::dist::internal {

/// Combines `terms`, one array of `dtype` for each rank, into `result`, which may be one of them.
/// Neighbours are combined in pairs, then those results in pairs, and so on. It overwrites terms.
void tree_reduce(std::span<std::byte> result, std::span<std::byte* const> terms, DType dtype,
                 ReduceOp op);

}  // namespace lockstep::dist::internal
