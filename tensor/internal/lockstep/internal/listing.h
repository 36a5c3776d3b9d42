#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "lockstep/internal/escape.h"

namespace lockstep::internal {

/// "a, b, c and 5 more", safe to print. `text_of` gives an item's text.
template <typename Item, typename TextOf = std::identity>
std::string list_first(size_t most, const std::vector<Item>& items, TextOf text_of = {}) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), most); ++i)
    text += (i == 0 ? "" : ", ") + escape_controls(std::invoke(text_of, items[i]));
  return items.size() > most ? fmt::format("{} and {} more", text, items.size() - most) : text;
}

}  // namespace lockstep::internal
