#include "checkpoint/wrappers.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/listing.h"

#include "text/format.h"

namespace lockstep::train {
namespace {

using internal::escape_controls;

/// Those of DDP and DataParallel, of torch.compile, and of activation checkpointing.
constexpr auto torch_wrappers =
    std::to_array<std::string_view>({"module.", "_orig_mod.", "_checkpoint_wrapped_module."});

/// The length of the name's first part, with its dot.
size_t first_part(std::string_view name) {
  return std::min(name.find('.'), name.size() - 1) + 1;
}

/// They may wrap any part of a model: PyTorch's ImageNet example has "features.module.0.weight".
std::string without_torch_wrappers(std::string_view name) {
  std::string plain;
  for (; !name.empty(); name.remove_prefix(first_part(name))) {
    const std::string_view part = name.substr(0, first_part(name));
    if (std::ranges::count(torch_wrappers, part) == 0) plain += part;
  }
  return plain;
}

/// A model's names, by what they are without those wrappers.
using PlainNames = std::map<std::string, std::string, std::less<>>;

/// The prefixes behind which the tensors have the most of these names, if that is over half.
std::vector<std::string> best_prefixes(const StateDict& tensors, const PlainNames& names) {
  std::map<std::string, size_t> counts;
  size_t most = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::string plain = without_torch_wrappers(name);
    for (std::string_view rest = plain; !rest.empty(); rest.remove_prefix(first_part(rest))) {
      if (names.contains(rest))
        most = std::max(most, ++counts[plain.substr(0, plain.size() - rest.size())]);
    }
  }
  std::vector<std::string> best;
  for (const auto& [prefix, count] : counts) {
    if (count == most && 2 * count > names.size()) best.push_back(prefix);
  }
  return best;
}

/// The tensors behind the prefix, under the model's names where it has them.
StateDict behind_prefix(const StateDict& tensors, const std::string& prefix,
                        const PlainNames& names, std::vector<std::string>& outside) {
  StateDict inside;
  for (const auto& [name, tensor] : tensors) {
    const std::string plain = without_torch_wrappers(name);
    if (!plain.starts_with(prefix)) {
      outside.push_back(name);
      continue;
    }
    const std::string rest = plain.substr(prefix.size());
    const auto own = names.find(rest);
    // Of two that come to the same name, one keeps its old name, which loading then refuses.
    if (!inside.emplace(own == names.end() ? rest : own->second, tensor).second)
      inside.emplace(name + " (twice)", tensor);
  }
  return inside;
}

}  // namespace

void drop_shared_wrappers(StateDict& tensors) {
  // PyTorch's AveragedModel keeps a count beside its "module".
  if (!tensors.empty() && tensors.begin()->first.starts_with("module."))
    tensors.erase("n_averaged");
  // No real file has more wrappers, and each costs a pass over the names.
  for (int depth = 0; depth < 4 && !tensors.empty(); ++depth) {
    const std::string& first = tensors.begin()->first;
    const std::string prefix = first.substr(0, first.find('.') + 1);
    if (std::ranges::count(torch_wrappers, prefix) == 0 ||
        !tensors.rbegin()->first.starts_with(prefix))
      return;
    for (const auto& [name, tensor] : std::exchange(tensors, {}))
      tensors[name.substr(prefix.size())] = tensor;
  }
}

void keep_submodule(Weights& weights, const std::string& name) {
  std::vector<std::string> outside;
  const std::string prefix = without_torch_wrappers(name.ends_with('.') ? name : name + ".");
  weights.tensors = behind_prefix(weights.tensors, prefix, {}, outside);
  if (weights.tensors.empty()) {
    internal::reject("cannot load {}: it has no state dict or prefix {}; its tensors are {}{}",
                     weights.source, escape_controls(name), internal::list_first(4, outside),
                     weights.notes.empty() ? "" : "; " + weights.notes.front());
  }
  weights.source += ":" + name;
}

}  // namespace lockstep::train

bool lockstep::internal::unwrap_weights(train::Weights& weights,
                                        const std::vector<std::string>& names) {
  train::PlainNames plain;
  for (const std::string& name : names) plain[train::without_torch_wrappers(name)] = name;
  // In this model "module" is a name like any other.
  if (plain.size() < names.size()) return false;
  std::vector<std::string> prefixes = train::best_prefixes(weights.tensors, plain);
  if (prefixes.empty()) return false;

  const std::string prefix = prefixes.front();
  std::vector<std::string> outside;
  StateDict inside = train::behind_prefix(weights.tensors, prefix, plain, outside);
  if (!prefix.empty() && (prefixes.size() > 1 || outside.size() >= inside.size())) {
    for (std::string& each : prefixes) each.pop_back();
    reject("cannot load {0}: it holds more than one model; choose {1} as in {0}:{2}",
           weights.source, prefixes.size() > 1 ? "one of " + list_first(4, prefixes) : "the part",
           escape_controls(prefixes.front()));
  }
  if (!outside.empty()) {
    const bool has_layer = std::ranges::any_of(
        outside, [&](const std::string& name) { return weights.tensors.at(name).ndim() > 1; });
    (has_layer ? weights.warnings : weights.notes)
        .push_back(
            fmt::format("the weights are those behind the prefix \"{}\", which leaves out {}: {}{}",
                        escape_controls(prefix), train::counted(std::ssize(outside), "tensor"),
                        list_first(4, outside),
                        has_layer ? "; if that is the model's head, its answers are lost" : ""));
  }
  weights.tensors = std::move(inside);
  return true;
}
