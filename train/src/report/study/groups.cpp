#include "report/study/groups.h"

#include <algorithm>
#include <set>

#include "options/task_options.h"

namespace lockstep::train::report {
namespace {

/// No flag has this name, and it sorts first.
constexpr const char* app_key = " app";
constexpr const char* data_key = "data";
constexpr const char* validation_key = "validation_data";

TypedSetting number_setting(int64_t number) {
  return {Text(std::to_string(number)), true};
}

/// The settings that split no group.
std::set<std::string> ignored_keys(const std::vector<Trial>& trials) {
  // Older runs do not list their local settings, of which --download was the only one.
  std::set<std::string> keys = {"seed", "download"};
  for (const Flag& flag : general_flags()) {
    // A resume may change how the ranks talk, and where the data lies and is worked on.
    if (!flag.rules.decides_result || flag.rules.resume == FlagRules::Resume::may_change)
      keys.insert(key_of(flag));
  }
  keys.erase("max_steps");
  for (const Trial& trial : trials) {
    for (const Text& key : trial.run.local_settings) keys.insert(key.bytes());
  }
  return keys;
}

/// For each program, what its runs did before it had a flag. That is a general flag's default. The
/// default of a task's own flag is not on record, so there it is the value that means "off".
std::map<std::string, TypedSettings> values_before_flags(const std::vector<Trial>& trials) {
  TypedSettings defaults;
  for (const Flag& flag : general_flags()) {
    const Value value = value_of(flag, Options());
    defaults[key_of(flag)] = {
        Text(value == Value() ? "" : to_string(value)),
        std::holds_alternative<int64_t>(value) || std::holds_alternative<double>(value)};
  }
  std::map<std::string, TypedSettings> by_app;
  for (const Trial& trial : trials) {
    TypedSettings& before = by_app[trial.run.app.bytes()];
    for (const auto& [key, value] : trial.run.typed_config) {
      const std::string& text = value.text.bytes();
      if (defaults.contains(key)) {
        before[key] = defaults.at(key);
      } else if (text.empty()) {
        before[key] = value;  // If a flag can be unset, 0 is a choice.
      } else if (text == "false" || text == "0" || text == "none") {
        before.emplace(key, value);
      }
    }
  }
  return by_app;
}

/// What is known from the start of a run.
TypedSettings plan_of(const Run& run, const TypedSettings& before_flags,
                      const std::set<std::string>& ignored) {
  TypedSettings plan = run.typed_config;
  if (!plan.empty()) plan.insert(before_flags.begin(), before_flags.end());
  std::erase_if(plan, [&](const auto& entry) {
    return entry.second.text.empty() || ignored.contains(entry.first);
  });
  if (const auto file = plan.find("init_from"); file != plan.end())
    file->second.text = Text(std::filesystem::path(file->second.text.bytes()).lexically_normal());
  if (run.virtual_ranks > 0) plan["virtual_ranks"] = number_setting(run.virtual_ranks);
  plan[app_key] = {run.app};
  return plan;
}

Text fingerprint_of(const Run& run, const std::string& split) {
  const auto found = run.environment.find(split + " data, sha256");
  return found == run.environment.end() ? Text() : found->second;
}

/// What only the summary of a finished run tells.
TypedSettings facts_of(const Run& run) {
  const Text training_set = fingerprint_of(run, "train");
  const Text validation_set = fingerprint_of(run, "validation");
  TypedSettings facts = {{data_key, {training_set}}, {validation_key, {validation_set}}};
  if (training_set.empty()) facts[data_key] = {run.setting("data")};
  // With --patience, the seed decides when a run ends.
  if (run.setting("patience").empty()) facts["steps"] = number_setting(run.outcome.step);
  std::erase_if(facts, [](const auto& entry) { return entry.second.text.empty(); });
  return facts;
}

struct Candidate {
  TypedSettings plan;
  TypedSettings facts;  ///< None if no run has finished.
  std::vector<Trial> trials{};
};

/// An unfinished run has only the path of its data to go by.
bool belongs_to(const Candidate& candidate, const Run& run, const TypedSettings& facts) {
  if (run.is_finished()) return candidate.facts == facts;
  return std::ranges::any_of(candidate.trials, [&](const Trial& other) {
    return other.run.setting("data") == run.setting("data");
  });
}

std::vector<Candidate> candidates_of(std::vector<Trial> trials) {
  const std::set<std::string> ignored = ignored_keys(trials);
  const std::map<std::string, TypedSettings> before_flags = values_before_flags(trials);
  std::vector<Candidate> candidates;
  const auto add = [&](Trial& trial) {
    const Run& run = trial.run;
    const TypedSettings plan = plan_of(run, before_flags.at(run.app.bytes()), ignored);
    const TypedSettings facts = run.is_finished() ? facts_of(run) : TypedSettings();
    auto found = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return candidate.plan == plan && belongs_to(candidate, run, facts);
    });
    if (found == candidates.end()) found = candidates.insert(found, {plan, facts});
    found->trials.push_back(std::move(trial));
  };
  std::vector<Trial*> unfinished;
  for (Trial& trial : trials) {
    if (trial.run.is_finished()) {
      add(trial);
    } else {
      unfinished.push_back(&trial);
    }
  }
  for (Trial* trial : unfinished) add(*trial);
  return candidates;
}

/// A setting that is not in a plan is unset, while a missing fact is merely unknown.
std::vector<std::string> differing_keys(const std::vector<Candidate>& candidates,
                                        TypedSettings Candidate::* kind) {
  std::map<std::string, std::vector<TypedSetting>> values;
  for (const Candidate& candidate : candidates) {
    for (const auto& [key, value] : candidate.*kind) values[key].push_back(value);
  }
  std::vector<std::string> keys;
  for (const auto& [key, all] : values) {
    const size_t expected = kind == &Candidate::plan ? candidates.size() : all.size();
    if (std::cmp_not_equal(std::ranges::count(all, all.front()), expected)) keys.push_back(key);
  }
  return keys;
}

TypedSetting entry_in(const TypedSettings& settings, const std::string& key) {
  return settings.contains(key) ? settings.at(key) : TypedSetting();
}

/// A fingerprint alone tells a reader nothing, and one path may have held different data.
TypedSetting shown_fact(const Candidate& candidate, const std::string& key) {
  if (key != data_key && key != validation_key) return entry_in(candidate.facts, key);
  const Run& run = candidate.trials.front().run;
  const std::string start =
      fingerprint_of(run, key == data_key ? "train" : "validation").bytes().substr(0, 8);
  const std::string path = key == data_key ? run.setting("data").bytes() : "";
  return {Text(start.empty() ? path : path + "#" + start)};
}

bool is_validated(const Trial& trial) {
  return trial.run.is_finished() && trial.run.outcome.validation.samples > 0;
}

std::string why_repeated(const Trial& trial, const Trial& earlier) {
  const bool is_same = trial.run.weights_sha256 == earlier.run.weights_sha256;
  const std::string& name = earlier.run.name.bytes();
  if (seed_of(trial) != seed_of(earlier)) return "";
  if (seed_of(trial).empty()) return is_same ? "it has the weights of " + name : "";
  return fmt::format("it repeats seed {} of {}, with {} weights", seed_of(trial).bytes(), name,
                     is_same ? "the same" : "other");
}

std::string why_not_counted(const Trial& trial, const Group& group, bool needs_validation) {
  if (!trial.run.is_finished())
    return "it is unfinished (still going on, stopped, failed or diverged)";
  if (needs_validation && !is_validated(trial)) return "it has no validation";
  for (const Trial& earlier : group.counted) {
    if (std::string cause = why_repeated(trial, earlier); !cause.empty()) return cause;
  }
  return "";
}

}  // namespace

Text seed_of(const Trial& trial) {
  return trial.run.setting("seed");
}

std::vector<Group> groups_of(std::vector<Trial> trials) {
  std::vector<Candidate> candidates = candidates_of(std::move(trials));
  const std::vector<std::string> in_plans = differing_keys(candidates, &Candidate::plan);
  const std::vector<std::string> in_facts = differing_keys(candidates, &Candidate::facts);
  std::vector<Group> groups;
  for (Candidate& candidate : candidates) {
    Group& group = groups.emplace_back();
    group.validation_set = entry_in(candidate.facts, validation_key).text;
    for (const std::string& key : in_plans)
      group.settings.emplace_back(key == app_key ? "app" : key, entry_in(candidate.plan, key));
    for (const std::string& key : in_facts)
      group.settings.emplace_back(key, shown_fact(candidate, key));
    const bool needs_validation = std::ranges::any_of(candidate.trials, is_validated);
    for (Trial& trial : candidate.trials) {
      trial.why_left_out = Text(why_not_counted(trial, group, needs_validation));
      (trial.why_left_out.empty() ? group.counted : group.left_out).push_back(std::move(trial));
    }
  }
  return groups;
}

}  // namespace lockstep::train::report
