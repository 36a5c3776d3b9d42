#include <array>
#include <set>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/json_limits.h"

#include "bench/bench.h"
#include "checkpoint/provenance.h"
#include "logging/json.h"

namespace lockstep::cli::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, kind, arch, dataset, image_size, no_augment, ranks,
                                   filters, bytes, seconds)

namespace {

using internal::reject;
using train::Json;

constexpr int format_version = 1;

constexpr std::array times = {std::pair("median", &Timing::median),
                              std::pair("lower_quartile", &Timing::lower_quartile),
                              std::pair("upper_quartile", &Timing::upper_quartile),
                              std::pair("min", &Timing::min), std::pair("max", &Timing::max)};

Json as_json(const Values& values) {
  if (values.empty()) return Json::object();
  return train::as_json(train::Settings(values.begin(), values.end()));
}

Json as_json(const Result& result) {
  Json json = {{"kind", result.kind}, {"name", result.name}, {"config", as_json(result.config)}};
  for (const auto& [key, time] : times) json["seconds"][key] = result.seconds.*time;
  json["seconds"]["samples"] = result.seconds.samples;
  json["figures"] = result.figures;
  if (!result.parts.empty()) json["parts"] = result.parts;
  return json;
}

using TypeTest = bool (Json::*)() const noexcept;

const Json& member(const Json& object, std::string_view key, TypeTest has_type, const char* type) {
  const auto found = object.find(std::string(key));
  if (found == object.end() || !((*found).*has_type)())
    reject("expected {} under \"{}\"", type, internal::escape_controls(key));
  return *found;
}

const Json& object_at(const Json& object, const std::string& key) {
  return member(object, key, &Json::is_object, "an object");
}

double number_at(const Json& object, const std::string& key) {
  return member(object, key, &Json::is_number, "a number").get<double>();
}

Values values_at(const Json& object, const std::string& key) {
  Values values;
  for (const auto& [name, value] : object_at(object, key).items()) {
    // Lists and objects are for later versions to write.
    if (value.is_null()) values[name] = {};
    if (value.is_boolean()) values[name] = value.get<bool>();
    if (value.is_number_integer()) values[name] = value.get<int64_t>();
    if (value.is_number_float()) values[name] = value.get<double>();
    if (value.is_string()) values[name] = value.get<std::string>();
  }
  return values;
}

Numbers numbers_at(const Json& object, const std::string& key) {
  const Json& entries = object_at(object, key);
  Numbers numbers;
  for (const auto& entry : entries.items()) numbers[entry.key()] = number_at(entries, entry.key());
  return numbers;
}

Timing timing_of(const Json& seconds) {
  Timing timing;
  for (const auto& [key, time] : times) timing.*time = number_at(seconds, key);
  timing.samples = member(seconds, "samples", &Json::is_number_integer, "a count").get<int64_t>();
  if (timing.lower_quartile <= 0 || timing.median < timing.lower_quartile ||
      timing.upper_quartile < timing.median) {
    reject("expected times above 0, with the median between the quartiles");
  }
  return timing;
}

Result result_of(const Json& json) {
  return {.kind = member(json, "kind", &Json::is_string, "a text").get<std::string>(),
          .name = member(json, "name", &Json::is_string, "a text").get<std::string>(),
          .config = values_at(json, "config"),
          .seconds = timing_of(object_at(json, "seconds")),
          .parts = json.contains("parts") ? numbers_at(json, "parts") : Numbers(),
          .figures = numbers_at(json, "figures")};
}

Report decode_report(const std::string& text) {
  if (const auto cause = internal::json_over_limits(text)) reject("{}", *cause);
  const Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) reject("it is not JSON");
  if (const double found = number_at(json, "format"); found != format_version)
    reject("it has format {}, and this version reads format {}", found, format_version);

  const Json& results = member(json, "results", &Json::is_array, "a list");
  Report report{.environment = values_at(json, "environment")};
  for (auto& [key, value] : report.environment) {
    auto* name = std::get_if<std::string>(&value);
    if (key == "processor" && name) *name = train::without_cache_size(*name);
  }
  std::set<std::pair<std::string, std::string>> seen;
  for (const Json& entry : results) {
    try {
      const Result result = result_of(entry);
      if (!seen.emplace(result.kind, result.name).second)
        reject("an earlier one has the same kind and name");
      report.results.push_back(result);
    } catch (const InputError& error) {
      reject("result {}: {}", report.results.size() + 1, error.what());
    }
  }
  return report;
}

}  // namespace

std::string encode_report(const Report& report) {
  Json results = Json::array();
  for (const Result& result : report.results) results.push_back(as_json(result));
  const Json json = {{"format", format_version},
                     {"environment", as_json(report.environment)},
                     {"results", results}};
  return train::as_text(json, 2) + "\n";
}

Report read_report(const std::filesystem::path& path) {
  constexpr uintmax_t most_mib = 64;
  std::error_code error_of_size;
  if (std::filesystem::file_size(path, error_of_size) > most_mib << 20 && !error_of_size)
    reject("cannot use {} as a benchmark's results: it has over {} MiB", path.string(), most_mib);
  const std::string text = internal::read_whole_file(path);
  try {
    return decode_report(text);
  } catch (const InputError& error) {
    reject("cannot use {} as a benchmark's results: {}", path.string(), error.what());
  }
}

std::string encode_request(const Request& request) {
  Json json = nlohmann::json(request);
  for (const train::Flag& flag : train::general_flags())
    json["options"][train::name_of(flag)] = train::as_json(train::value_of(flag, request));
  return json.dump();
}

Request decode_request(const std::string& text) {
  auto request = nlohmann::json::parse(text).get<Request>();
  Values options = values_at(Json::parse(text), "options");
  for (const train::Flag& flag : train::general_flags())
    train::set_value(flag, request, options[train::name_of(flag)]);
  return request;
}

}  // namespace lockstep::cli::bench
