#include "reproduce/differences.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

namespace lockstep::cli {
namespace {

std::string as_change(const std::string& name, const std::string& was, const std::string& is) {
  return fmt::format("{} was {} and is now {}", name, was, is);
}

}  // namespace

std::vector<std::string> changed_figures(const Figures& before, const Figures& now) {
  std::vector<std::string> changes;
  for (const auto& [name, was] : before) {
    if (now.contains(name) && now.at(name) != was)
      changes.push_back(as_change(name, was, now.at(name)));
  }
  return changes;
}

bool have_common_step(const std::vector<LoggedStep>& before, const std::vector<LoggedStep>& now) {
  return std::ranges::find_first_of(before, now, {}, &LoggedStep::period, &LoggedStep::period) !=
         before.end();
}

std::optional<std::string> first_differing_step(const std::vector<LoggedStep>& before,
                                                const std::vector<LoggedStep>& now) {
  std::map<std::string, const LoggedStep*> recorded;
  for (const LoggedStep& line : before) recorded[line.period] = &line;
  for (const LoggedStep& line : now) {
    if (!recorded.contains(line.period)) continue;
    const auto changes = changed_figures(recorded.at(line.period)->figures, line.figures);
    if (!changes.empty())
      return fmt::format("step {}, where {}", line.step, fmt::join(changes, "; "));
  }
  return std::nullopt;
}

EnvironmentChanges changes_in(const train::Platform& before, const train::Platform& now) {
  const std::vector<std::string> of_platform = train::entries_that_decide_bits(now);
  std::set<std::string> decisive(of_platform.begin(), of_platform.end());
  decisive.insert("data");
  if (train::entry_of(before, "arithmetic") == "0")  // Its bits depended on these too.
    decisive.insert({"compiler", "instruction_set", "libc"});
  for (const char* name : {"backend", "device", "system", "threads"}) decisive.erase(name);

  train::Platform either = before;
  either.insert(now.begin(), now.end());
  EnvironmentChanges changes;
  for (const auto& [name, value] : either) {
    const std::string was = train::entry_of(before, name);
    const std::string is = train::entry_of(now, name);
    if (was == is) continue;
    (decisive.contains(name) ? changes.decisive : changes.harmless)
        .push_back(as_change(name, was, is));
  }
  return changes;
}

}  // namespace lockstep::cli
