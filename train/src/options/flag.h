#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lockstep/train/options.h"

/// Reading and writing the value of one flag.
namespace lockstep::train {

std::string to_string(const Value& value);

/// Replaces each _ by -, as the two mean the same in a flag's name.
std::string with_dashes(std::string name);

std::vector<std::string> names_of(const Flag& flag);
inline std::string name_of(const Flag& flag) {
  return names_of(flag).front();
}

/// False, zero or an empty string, of the type that the flag takes.
Value type_of(const Flag& flag);

/// Throws an InputError that says what was expected.
Value parse_value(const Flag& flag, const std::string& text);

Value value_of(const Flag& flag, const Options& options);
void set_value(const Flag& flag, Options& options, const Value& value);

}  // namespace lockstep::train
