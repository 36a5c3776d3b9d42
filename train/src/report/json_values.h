#pragma once

#include <cmath>
#include <stdexcept>
#include <string_view>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "lockstep/internal/json_limits.h"

#include "report/run.h"
#include "report/text.h"
#include "text/utf8.h"

/// The values in a run's files. Each function throws a Damage if it meets another type.
namespace lockstep::train::report {

/// A type of our own. With nlohmann::json, the linker would take the parser of a file that is
/// compiled without optimisation.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, long long>;

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void expect(bool holds, std::string_view what, const Json& found) {
  if (!holds)
    throw Damage(fmt::format("expected {}, but found a JSON {}", what, found.type_name()));
}

/// A name that is not UTF-8 costs a second try, and not the report.
inline Json parsed(std::string_view text) {
  // A trace may have any number of events.
  if (const auto cause = internal::json_over_limits(text, INT64_MAX)) throw Damage(*cause);
  try {
    Json json = Json::parse(text, nullptr, false);
    if (json.is_discarded()) json = Json::parse(as_valid_utf8(text));
    return json;
  } catch (const Json::parse_error& error) {
    throw Damage(fmt::format("it is not valid JSON at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    throw Damage("a number is too large");
  }
}

/// Null if it is absent.
inline const Json& member(const Json& object, const char* key) {
  static const Json null;
  expect(object.is_object() || object.is_null(), "an object", object);
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

inline void expect_list(const Json& value) {
  expect(value.is_array() || value.is_null(), "a list", value);
}

template <typename Read>
auto list_of(const Json& values, Read read) {
  expect_list(values);
  std::vector<decltype(read(values))> items;
  for (const Json& value : values) items.push_back(read(value));
  return items;
}

/// The limit leaves room for sums.
inline int64_t count_in(const Json& value) {
  if (value.is_null()) return 0;
  expect(value.is_number_unsigned() && value.get<uint64_t>() <= 1'000'000'000'000,
         "a whole number from 0 to 10^12", value);
  return value.get<int64_t>();
}

inline double real_in(const Json& value) {
  if (value.is_null()) return unknown;
  expect(value.is_number(), "a number", value);
  return std::abs(value.get<double>()) < 1e100 ? value.get<double>() : unknown;
}

inline double time_in(const Json& value) {
  expect(real_in(value) >= 0, "a time of 0 or more", value);
  return real_in(value);
}

inline Text text_in(const Json& value) {
  if (value.is_null()) return {};
  expect(value.is_primitive(), "text", value);
  return Text(value.is_string() ? value.get<std::string>() : value.dump());
}

}  // namespace lockstep::train::report
