#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "train/flags.h"
#include "train/provenance.h"

/// What the summary and the checkpoint write alike.
namespace lockstep::train {

using Json = nlohmann::ordered_json;

/// A path need not be valid UTF-8, and that must not cost the run its files.
inline std::string as_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline Json as_json(const Settings& settings) {
  Json config;
  for (auto [key, value] : settings) {
    std::ranges::replace(key, '-', '_');
    Json& entry = config[key];
    std::visit(
        [&]<typename T>(const T& content) {
          if constexpr (!std::same_as<T, std::monostate>) entry = content;
        },
        value);
  }
  return config;
}

inline Json as_json(const Fingerprints& splits) {
  Json data;
  for (const auto& [split, print] : splits)
    data[split] = {{"samples", print.samples}, {"sha256", print.sha256}};
  return data;
}

}  // namespace lockstep::train
