#include "checkpoint/run_id.h"

#include <algorithm>
#include <random>

#include <fmt/format.h>

#include "lockstep/internal/digest.h"

namespace lockstep::train {

constexpr size_t run_id_digits = 16;

std::string new_run_id(const Task& task, const Options& options, const Fingerprints& data,
                       const nn::Module& model) {
  internal::Digest digest;
  digest.add(task.name).add(to_string(data));
  for (const Flag& flag : flags_of(task)) {
    const FlagRules::Resume rule = flag.rules.resume;
    const Value value = value_of(flag, options);
    // Without the defaults, a release that adds a flag gives the same id.
    if ((rule == FlagRules::Resume::must_agree || rule == FlagRules::Resume::may_grow) &&
        value != value_of(flag, task.defaults))
      digest.add(fmt::format("\n{}={}", name_of(flag), to_string(value)));
  }
  for (const auto& [name, tensor] : model.state_dict()) digest.add(name).add_elements(tensor);
  if (options.no_deterministic) digest.add(std::to_string(std::random_device()()));
  return digest.finish().substr(0, run_id_digits);
}

std::string run_id_of(const Task& task, const Checkpoint& checkpoint) {
  if (!checkpoint.run_id.empty()) return checkpoint.run_id;
  internal::Digest digest;
  digest.add(checkpoint.task).add(to_string(checkpoint.provenance.data));
  for (const Flag& flag : flags_of(task)) {
    // --precision auto may choose anew on a resume.
    if (flag.rules.resume != FlagRules::Resume::must_agree || name_of(flag) == "precision")
      continue;
    const Settings& settings = checkpoint.settings;
    const auto found = std::ranges::find(settings, name_of(flag), &Settings::value_type::first);
    digest.add('\n' +
               to_string(found == settings.end() ? value_of(flag, task.defaults) : found->second));
  }
  return digest.finish().substr(0, run_id_digits);
}

}  // namespace lockstep::train
