#include "options/config_file.h"

#include <toml++/toml.h>

#include "lockstep/internal/check.h"

#include "text/text_file.h"

namespace lockstep::train {

using internal::reject;

namespace {

ConfigEntry entry_of(const std::string& key, const toml::node& node, const std::string& file) {
  const std::string place = fmt::format("{}, line {}", file, node.source().begin.line);
  if (const auto* text = node.as_string()) return {key, text->get(), place};
  if (const auto* integer = node.as_integer()) return {key, fmt::to_string(integer->get()), place};
  if (const auto* real = node.as_floating_point()) return {key, fmt::to_string(real->get()), place};
  if (const auto* truth = node.as_boolean()) return {key, fmt::to_string(truth->get()), place};
  if (node.is_table()) reject("{}: write the settings without sections such as [{}]", place, key);
  reject("{}: {} must be a string, a number, true or false", place, key);
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::filesystem::path& path) {
  std::vector<ConfigEntry> entries;
  try {
    for (const auto& [key, node] : toml::parse(read_text_file(path))) {
      entries.push_back(entry_of(std::string(key.str()), node, path.string()));
    }
  } catch (const toml::parse_error& error) {
    reject("{}, line {}: not valid TOML: {}", path.string(), error.source().begin.line,
           error.description());
  }
  return entries;
}

}  // namespace lockstep::train
