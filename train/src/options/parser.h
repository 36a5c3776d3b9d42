#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include <CLI/CLI.hpp>

#include "options/flag.h"

/// The one layer over CLI11, for the trainer and for the commands of `lockstep`.
namespace lockstep::train {

/// Adds a flag to the parser, which hands `on_text` its value unchecked. The help shows `usual`.
CLI::Option* declare(CLI::App& parser, const Flag& flag, const Value& usual,
                     const std::function<void(const std::string&)>& on_text);

/// Adds a flag that may be given once, and hands `on_value` its checked value. Text is taken as it
/// is, unless there are choices. The help shows `usual`, unless the flag would refuse it.
CLI::Option* bind_flag(CLI::App& parser, const Flag& flag, const Value& usual,
                       const std::function<void(const Value&)>& on_value);

/// Adds a flag that takes one value or more, as often as it is given.
CLI::Option* bind_list(CLI::App& parser, const Flag& flag,
                       const std::function<void(const Value&)>& on_each);

/// Binds the row with these members to a variable, which gives it its type and its default.
template <typename T>
CLI::Option* bind_flag(CLI::App& parser, T& variable, const std::string& names,
                       const std::string& help, const Accepts& accepts = {}) {
  const std::optional usual = variable;
  using Plain = typename decltype(usual)::value_type;
  using Stored = std::conditional_t<std::same_as<Plain, int>, int64_t, Plain>;
  return bind_flag(parser, {names, Stored(), help, accepts}, usual ? Stored(*usual) : Value(),
                   [&](const Value& value) { variable = Plain(std::get<Stored>(value)); });
}

/// Binds the trainer's row of this name. `usual` is for a default that depends on other flags.
CLI::Option* bind_general_flag(CLI::App& parser, Options& options, const std::string& name,
                               const Value& usual = {});

/// After parsing: names the first flag that was left over, if any, and the one that may be meant.
void refuse_unknown_flag(const CLI::App& parser);

/// Takes _ for - in long flags. Returns false if it only had to print the help or the version.
bool parse_arguments(CLI::App& parser, std::vector<std::string> arguments);

}  // namespace lockstep::train
