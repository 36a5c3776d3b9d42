#pragma once

#include <cstddef>
#include <span>

#include "lockstep/internal/reduction.h"

namespace lockstep::dist::internal {

/// Carries out a reduction of two or more arrays in host memory. In the same pass, it writes the
/// result to each of the `copies` too, which may be among those arrays.
void tree_reduce(const lockstep::internal::Reduction& reduction,
                 std::span<std::byte* const> copies = {});

}  // namespace lockstep::dist::internal
