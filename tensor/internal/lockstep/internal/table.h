#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/internal/check.h"

/// Tables whose rows have a `name`.
namespace lockstep::internal {

template <typename Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

template <typename Table>
const auto& row_named(const Table& table, std::string_view name) {
  for (const auto& row : table) {
    if (row.name == name) return row;
  }
  reject("expected one of {}, but got \"{}\"", fmt::join(names_in(table), ", "), name);
}

}  // namespace lockstep::internal
