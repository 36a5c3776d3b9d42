#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "train/config.h"

namespace lockstep::train {

/// std::monostate stands for "not set".
using FlagValue = std::variant<std::monostate, bool, int64_t, double, std::string>;

std::string to_string(const FlagValue& value);

/// One member of a Config. The command line, the config file, the ranks' check that they agree,
/// and the summary all work from the same list of these.
struct Flag {
  std::vector<std::string> names;  ///< Without dashes in front. The first is the main one.
  std::string value_name;          ///< Empty for a switch.
  std::string help;
  std::string group;
  /// Throws an InputError that says what was expected.
  std::function<void(const std::string&)> set;
  std::function<FlagValue()> get;
};

/// The flags read and write `config`, which must outlive them.
std::vector<Flag> flags_of(const App& app, Config& config);

/// Each flag's main name and its value, in the order of --help.
using Settings = std::vector<std::pair<std::string, FlagValue>>;

Settings settings_of(const App& app, Config config);

/// With its dashes, and with the flag that its value came from.
std::string name_in_messages(const std::string& flag, const Config& config);

/// Replaces each _ by -, as the two mean the same in a flag's name.
std::string with_dashes(std::string name);

}  // namespace lockstep::train
