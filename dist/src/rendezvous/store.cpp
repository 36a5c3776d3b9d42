#include "rendezvous/store.h"

#include <fmt/format.h>

namespace lockstep::dist::internal {

std::vector<std::optional<std::string>> Store::find_each(std::span<const std::string> keys) {
  std::vector<std::optional<std::string>> values;
  for (const std::string& key : keys) values.push_back(find(key));
  return values;
}

std::string key_of_rank(std::string_view topic, int rank) {
  return fmt::format("{}/{}", topic, rank);
}

std::map<int, std::string> find_for_ranks(Store& store, std::string_view topic,
                                          std::span<const int> ranks) {
  std::vector<std::string> keys;
  for (const int rank : ranks) keys.push_back(key_of_rank(topic, rank));
  std::map<int, std::string> found;
  for (size_t i = 0; std::optional<std::string> & value : store.find_each(keys)) {
    const int rank = ranks[i++];
    if (value) found[rank] = *std::move(value);
  }
  return found;
}

}  // namespace lockstep::dist::internal
