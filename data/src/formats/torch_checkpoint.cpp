#include "formats/torch_checkpoint.h"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_set>

#include "lockstep/internal/check.h"
#include "lockstep/internal/listing.h"

#include "formats/input.h"
#include "formats/torch_tensor.h"

namespace lockstep::data {
namespace {

using internal::reject;
using Kind = PickleValue::Kind;

constexpr auto conventional_keys = std::to_array<std::string_view>(
    {"state_dict", "model_state_dict", "model_state", "model_weights", "model", "module", "net",
     "net_state_dict", "network", "params", "weights"});

/// A value, and the way to it.
struct Place {
  std::string key() const { return fmt::format("{}", fmt::join(keys, ".")); }

  const PickleValue* value;
  std::vector<std::string> keys{};
};

struct Findings {
  std::vector<Place> state_dicts;
  std::vector<Place> minor_dicts;  ///< Of scalars or integers: scores, and generators' states.
  std::vector<Place> whole_models;
};

bool is_module(const PickleValue& value) {
  // Only its first keys, because many objects may share one long state.
  const auto is_telltale = [](const PickleValue* key) { return key->bytes == "_parameters"; };
  if (value.state == nullptr || value.state->kind != Kind::dict) return false;
  const std::vector<PickleValue*>& items = value.state->items;
  return std::any_of(items.begin(), items.begin() + std::min<int64_t>(std::ssize(items), 64),
                     is_telltale);
}

bool is_container(const PickleValue& value) {
  return (value.kind == Kind::dict || value.kind == Kind::sequence) && !value.items.empty();
}

/// What a state dict may have besides tensors.
bool is_annotation(std::string_view key) {
  return key.ends_with("_extra_state") || key == "_metadata";
}

/// A dict that has tensors beside other dicts is the checkpoint around the weights.
void classify_dict(const Place& place, Findings& findings) {
  const std::vector<PickleValue*>& items = place.value->items;
  bool has_tensor = false;
  bool has_parameter = false;
  for (size_t i = 0; i < items.size(); i += 2) {
    const std::string_view key = items[i]->bytes;
    const PickleValue& value = *items[i + 1];
    if (key.empty() || is_annotation(key)) continue;
    if (value.kind == Kind::dict || is_module(value)) return;
    has_tensor = has_tensor || is_torch_tensor(value);
    has_parameter = has_parameter || may_be_parameter(value);
  }
  if (has_tensor) (has_parameter ? findings.state_dicts : findings.minor_dicts).push_back(place);
}

/// The key of a dict's value, or the index in a list.
std::string key_at(const PickleValue& container, size_t index) {
  if (container.kind != Kind::dict) return std::to_string(index);
  const PickleValue& key = *container.items[index - 1];
  return key.kind == Kind::integer ? std::to_string(key.integer) : printable(key.bytes);
}

/// Breadth first, and each value once, since a pickle may have cycles.
Findings search_checkpoint(const PickleValue& root) {
  constexpr size_t max_depth = 6;
  constexpr size_t max_places = 100'000;
  Findings findings;
  std::unordered_set<const PickleValue*> seen = {&root};
  for (std::deque<Place> pending = {{&root}}; !pending.empty(); pending.pop_front()) {
    const Place& place = pending.front();
    const PickleValue& value = *place.value;
    if (is_module(value)) findings.whole_models.push_back(place);
    const bool is_optimizer = value.find("param_groups") != nullptr;
    if (!is_container(value) || is_optimizer) continue;
    if (value.kind == Kind::dict) classify_dict(place, findings);
    const size_t step = value.kind == Kind::dict ? 2 : 1;
    for (size_t i = step - 1; i < value.items.size() && place.keys.size() < max_depth; i += step) {
      const PickleValue* child = value.items[i];
      if (!is_container(*child) && !is_module(*child)) continue;
      if (value.kind == Kind::dict && is_annotation(value.items[i - 1]->bytes)) continue;
      if (seen.size() == max_places || !seen.insert(child).second) continue;
      pending.push_back({child, place.keys});
      pending.back().keys.push_back(key_at(value, i));
    }
  }
  return findings;
}

/// Those whose keys are all conventional, from where the ways to the places part.
std::vector<Place> conventional_among(std::vector<Place> places, bool skip_shared_keys) {
  int64_t shared = places.empty() || !skip_shared_keys ? 0 : std::ssize(places.front().keys);
  for (const Place& place : places) {
    shared = std::min(
        shared, std::ranges::mismatch(place.keys, places.front().keys).in1 - place.keys.begin());
  }
  const auto is_conventional = [](const std::string& key) {
    return std::ranges::count(conventional_keys, key) > 0;
  };
  std::erase_if(places, [&](const Place& place) {
    return std::ssize(place.keys) == shared ||
           !std::all_of(place.keys.begin() + shared, place.keys.end(), is_conventional);
  });
  return places;
}

std::string list_keys(std::vector<Place> places, const PickleValue* except = nullptr) {
  std::erase_if(places,
                [&](const Place& place) { return place.value == except || place.keys.empty(); });
  return internal::list_first(8, places, &Place::key);
}

}  // namespace

ChosenStateDict choose_state_dict(const PickleValue& root, const std::string& key,
                                  const std::string& name) {
  const Findings findings = search_checkpoint(root);
  const std::vector<Place>& places =
      findings.state_dicts.empty() ? findings.minor_dicts : findings.state_dicts;
  const auto choose = [&](const Place& place) {
    return ChosenStateDict{place.value, place.key(), list_keys(places, place.value)};
  };
  const auto named = std::ranges::find(places, key, &Place::key);
  if (!key.empty() && named != places.end()) return choose(*named);

  const bool has_only_whole_model =
      !findings.whole_models.empty() &&
      (findings.state_dicts.empty() || (conventional_among(places, false).empty() &&
                                        !conventional_among(findings.whole_models, false).empty()));
  if (has_only_whole_model) {
    reject(
        "{}: holds a whole pickled model, which only Python can run; save its weights instead, "
        "with torch.save(model.state_dict(), FILE)",
        name);
  }
  if (places.empty())
    reject("{}: holds no dict of tensors; save one with torch.save(model.state_dict(), FILE)",
           name);
  if (places.size() == 1) return choose(places.front());
  const std::vector<Place> conventional = conventional_among(places, true);
  if (conventional.size() == 1) return choose(conventional.front());
  reject("{0}: holds several state dicts, under {1}; choose one as in {0}:{2}", name,
         list_keys(places), places[places.front().keys.empty() ? 1 : 0].key());
}

}  // namespace lockstep::data
