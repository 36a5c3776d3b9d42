#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/format.h>

namespace lockstep::dist::internal {

/// Such as "rank 1, rank 4".
inline std::string name_ranks(const std::vector<int>& ranks) {
  constexpr size_t most_named = 8;
  std::string names;
  for (size_t i = 0; i < std::min(ranks.size(), most_named); ++i) {
    names += fmt::format("{}rank {}", i == 0 ? "" : ", ", ranks[i]);
  }
  if (ranks.size() > most_named) names += fmt::format(" and {} more", ranks.size() - most_named);
  return names;
}

}  // namespace lockstep::dist::internal
