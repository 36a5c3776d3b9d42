#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/train/task.h"

#include "options/flag.h"

/// A task's flags as a whole, and their checks.
namespace lockstep::train {

/// The flags that every task has.
const std::vector<Flag>& general_flags();

/// A switch that stands for another flag with a value.
struct Shorthand {
  std::string_view name;
  const char* flag;
  const char* value;
};

inline constexpr auto shorthands = std::to_array<Shorthand>({{"fp16", "precision", "fp16"},
                                                             {"use-16bit", "precision", "fp16"},
                                                             {"no-accel", "device", "cpu"}});

/// The general flags and the task's own, in the order of --help.
std::vector<Flag> flags_of(const Task& task);

/// The value of --recipe that stands for the task's own defaults.
inline constexpr const char* no_recipe = "none";

/// Those of the recipe, or the task's own if it has none of that name.
const Options& defaults_of(const Task& task, std::string_view recipe);

/// Each flag's main name and its value.
using Settings = std::vector<std::pair<std::string, Value>>;

Settings settings_of(const Task& task, const Options& options);

/// With its dashes, and with the flag that its value came from.
std::string name_in_messages(const Flag& flag, const Options& options);

/// Throws an Error for a mistake in the program, such as a missing function or a name used twice.
void check_task(const Task& task);

/// Where each flag was set, by its main name: "--rank", or "run.toml, line 3: rank".
using FlagSources = std::map<std::string, std::string>;

/// Also gives the flags that the command line or its config file sets.
std::optional<Options> parse_options(const Task& task, const std::vector<std::string>& arguments,
                                     FlagSources& sources);

/// A shell expands ~ neither after = nor in a file.
void expand_home(std::string& path);

/// Turns the device "cuda:N" into "cuda" and the GPU N. Throws an InputError if another is named.
void split_device(Options& options);

/// Fills in what follows from the rest. Throws an InputError if the options do not go together.
void complete_options(const Task& task, Options& options);

}  // namespace lockstep::train
