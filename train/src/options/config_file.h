#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::train {

/// A line of a config file, with its value as it would be typed on the command line.
struct ConfigEntry {
  std::string key;
  std::string value;
  std::string place;  ///< "FILE, line N"
};

/// Reads a TOML file of plain `key = value` lines.
std::vector<ConfigEntry> read_config_file(const std::filesystem::path& path);

}  // namespace lockstep::train
