#pragma once

#include <cstdint>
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

/// Its name in a run's files, with _ for each -.
std::string key_of(std::string name);
inline std::string key_of(const Flag& flag) {
  return key_of(name_of(flag));
}

/// False, zero or an empty string, of the type that the flag takes.
Value type_of(const Flag& flag);

/// Among a flag's choices, this stands for cuda:0, cuda:1 and so on.
inline constexpr const char* numbered_gpu = "cuda:N";
inline constexpr int last_gpu = 1023;

/// Whether the text starts as "cuda:N" does.
bool is_numbered_gpu(const std::string& device);

/// The N of "cuda:N". Throws an InputError that says what was expected.
int64_t number_of_gpu(const std::string& device);

/// Throws an InputError that says what was expected.
Value parse_value(const Flag& flag, const std::string& text);

Value value_of(const Flag& flag, const Options& options);
void set_value(const Flag& flag, Options& options, const Value& value);

}  // namespace lockstep::train
