#include "options/flag.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <sstream>
#include <string_view>
#include <type_traits>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

namespace lockstep::train {

using internal::escape_controls;
using internal::fail;
using internal::reject;

namespace {

/// A flag's type, without the optional that a number may have around it.
template <typename T>
using Plain =
    std::conditional_t<std::same_as<T, std::optional<int64_t>>, int64_t,
                       std::conditional_t<std::same_as<T, std::optional<double>>, double, T>>;

template <typename T>
Value as_value(const T& content) {
  const std::optional<Plain<T>> plain = content;
  if constexpr (std::same_as<T, std::string>) {
    if (content.empty()) return {};
  }
  return plain ? Value(*plain) : Value();
}

/// Calls `visit` with the flag's member of `options`, or with its default if it has none.
template <typename AnyOptions, typename Visit>
auto visit_value(const Flag& flag, AnyOptions& options, const Visit& visit) {
  return std::visit(
      [&]<typename T>(const T& held) {
        if constexpr (std::is_member_pointer_v<T>) {
          return visit(options.*held);
        } else {
          return visit(held);
        }
      },
      flag.value);
}

bool has_member(const Flag& flag) {
  return std::visit([]<typename T>(const T&) { return std::is_member_pointer_v<T>; }, flag.value);
}

/// A member whose default is NaN uses that for "not set".
bool is_nan_unless_set(const Flag& flag) {
  const auto* member = std::get_if<double Options::*>(&flag.value);
  return member != nullptr && std::isnan(Options().**member);
}

std::string range_in_words(const Accepts& range) {
  const auto bound = [](double number) -> std::string {
    if (number == 0x1p63) return "2^63 - 1";
    return number == 1e9 ? "10^9" : fmt::format("{}", number);
  };
  if (std::isinf(range.least)) return std::isinf(range.most) ? "" : " up to " + bound(range.most);
  if (std::isinf(range.most)) return " of at least " + bound(range.least);
  if (range.least == std::numeric_limits<double>::min())
    return " above 0, up to " + bound(range.most);
  return fmt::format(" from {} to {}", bound(range.least), bound(range.most));
}

/// Stricter than CLI11, which takes 010 for 8, and lets "nan" through a range.
template <typename Number>
Number parse_number(std::string_view text, const Accepts& range) {
  const std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  Number value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  const auto real = static_cast<double>(value);
  if (error != std::errc() || end != digits.end() || !std::isfinite(real) || real < range.least ||
      real > range.most) {
    reject("expected a {}number{}, but got \"{}\"", std::integral<Number> ? "whole " : "",
           range_in_words(range), escape_controls(text));
  }
  return value;
}

const Value& extra_value(const Options& options, const std::string& flag) {
  const auto found = options.extra.find(with_dashes(flag));
  if (found == options.extra.end())
    fail("Options: the task has no flag --{} of its own; a general flag is a member", flag);
  return found->second;
}

}  // namespace

template <typename T>
T Options::get(const std::string& flag) const {
  using Stored = std::conditional_t<std::same_as<T, int>, int64_t, T>;
  const Value& value = extra_value(*this, flag);
  if (const auto* stored = std::get_if<Stored>(&value)) {
    if (static_cast<T>(*stored) != *stored) reject("--{} {} is too large", flag, *stored);
    return static_cast<T>(*stored);
  }
  if (std::same_as<T, std::string> && value == Value()) return {};
  fail("Options: --{} is {}, and get() must ask for the type of the flag's default", flag,
       to_string(value));
}

template bool Options::get(const std::string&) const;
template int Options::get(const std::string&) const;
template int64_t Options::get(const std::string&) const;
template double Options::get(const std::string&) const;
template std::string Options::get(const std::string&) const;

bool Options::is_set(const std::string& flag) const {
  return extra_value(*this, flag) != Value();
}

std::string to_string(const Value& value) {
  return std::visit(
      []<typename T>(const T& content) -> std::string {
        if constexpr (std::same_as<T, std::monostate>) {
          return "not set";
        } else {
          return fmt::format("{}", content);
        }
      },
      value);
}

std::string with_dashes(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string key_of(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

std::vector<std::string> names_of(const Flag& flag) {
  std::vector<std::string> names;
  std::istringstream parts(with_dashes(flag.names) + ",");
  for (std::string name; std::getline(parts, name, ',');) names.push_back(name);
  return names;
}

Value type_of(const Flag& flag) {
  const Options any;
  return visit_value(flag, any, []<typename T>(const T&) { return Value(Plain<T>()); });
}

bool is_numbered_gpu(const std::string& device) {
  return device.starts_with("cuda:");
}

int64_t number_of_gpu(const std::string& device) {
  try {
    return parse_number<int64_t>(std::string_view(device).substr(device.find(':') + 1),
                                 {0, last_gpu});
  } catch (const InputError&) {
    reject("expected {} with a whole number N from 0 to {}, but got \"{}\"", numbered_gpu, last_gpu,
           escape_controls(device));
  }
}

Value parse_value(const Flag& flag, const std::string& text) {
  const Value type = type_of(flag);
  if (std::holds_alternative<int64_t>(type)) return parse_number<int64_t>(text, flag.accepts);
  if (std::holds_alternative<double>(type)) return parse_number<double>(text, flag.accepts);
  if (std::holds_alternative<bool>(type)) {
    if (text == "true" || text == "false") return text == "true";
    reject("expected true or false, but got \"{}\"", escape_controls(text));
  }
  const std::vector<std::string>& choices = flag.accepts.choices;
  if (is_numbered_gpu(text) && std::ranges::count(choices, numbered_gpu) > 0)
    return fmt::format("cuda:{}", number_of_gpu(text));
  if (!choices.empty() && std::ranges::count(choices, text) == 0) {
    reject("expected one of {}, but got \"{}\"", fmt::join(choices, ", "), escape_controls(text));
  }
  if (text.empty()) reject("the value is empty");
  if (text.starts_with("--")) reject("expected a value, but got the flag {}", text);
  return text;
}

Value value_of(const Flag& flag, const Options& options) {
  const auto given = options.extra.find(name_of(flag));
  if (!has_member(flag) && given != options.extra.end()) return given->second;
  const Value value =
      visit_value(flag, options, [](const auto& content) { return as_value(content); });
  return is_nan_unless_set(flag) && std::isnan(std::get<double>(value)) ? Value() : value;
}

void set_value(const Flag& flag, Options& options, const Value& value) {
  if (!has_member(flag)) options.extra[name_of(flag)] = value;
  visit_value(flag, options, [&]<typename T>(T& member) {
    const auto* content = std::get_if<Plain<std::remove_const_t<T>>>(&value);
    if constexpr (!std::is_const_v<T>) member = content != nullptr ? T(*content) : T();
  });
  if (value == Value() && is_nan_unless_set(flag))
    options.*std::get<double Options::*>(flag.value) = std::nan("");
}

}  // namespace lockstep::train
