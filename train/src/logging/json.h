#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "lockstep/train/task.h"

#include "checkpoint/provenance.h"
#include "loop/validator.h"
#include "options/task_options.h"

/// What several of a run's files write alike.
namespace lockstep::train {

using Json = nlohmann::ordered_json;

/// A path need not be valid UTF-8, and that must not cost the run its files.
inline std::string as_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline Json as_json(const Value& value) {
  Json json;
  std::visit(
      [&]<typename T>(const T& content) {
        if constexpr (!std::same_as<T, std::monostate>) json = content;
      },
      value);
  return json;
}

inline Json as_json(const Settings& settings) {
  Json config;
  for (const auto& [name, value] : settings) config[key_of(name)] = as_json(value);
  return config;
}

inline Json as_json(const Fingerprints& splits) {
  Json data;
  for (const auto& [split, print] : splits)
    data[split] = {{"samples", print.samples}, {"sha256", print.sha256}};
  return data;
}

inline Json as_json(const std::optional<Scores>& scores, const std::vector<Metric>& metrics) {
  if (!scores) return nullptr;
  Json json = {{"samples", scores->samples}};
  for (const Metric& metric : metrics) {
    if (metric.kind == Metric::Kind::accuracy) {
      json["correct_" + metric.name] = count_correct(*scores, metric.name);
    } else if (metric.kind != Metric::Kind::detail) {
      json[metric.name] = scores->means.at(metric.name);
    }
  }
  json["loss"] = scores->means.at("loss");
  return json;
}

inline void add_loss_scale(Json& json, const std::optional<LossScale>& scaler) {
  if (scaler)
    json.update({{"loss_scale", scaler->scale}, {"skipped_steps", scaler->skipped_steps}});
}

}  // namespace lockstep::train
