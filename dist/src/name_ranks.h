#pragma once

#include <string>
#include <vector>

#include <fmt/format.h>

#include "lockstep/internal/listing.h"

namespace lockstep::dist::internal {

/// Such as "rank 1, rank 4".
inline std::string name_ranks(const std::vector<int>& ranks) {
  return lockstep::internal::list_first(8, ranks,
                                        [](int rank) { return fmt::format("rank {}", rank); });
}

}  // namespace lockstep::dist::internal
