#include "train/config_file.h"

#include <fstream>
#include <string_view>

#include <iconv.h>
#include <toml++/toml.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"

namespace lockstep::train {

using internal::reject;

namespace {

constexpr size_t max_config_bytes = 1 << 20;

/// Windows PowerShell and Notepad's "Unicode" save text this way.
std::string from_utf16(std::string bytes, const std::filesystem::path& path) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) reject("{} is damaged UTF-16 text; save it as UTF-8", path.string());
  text.resize(text.size() - out_left);
  return text;
}

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(max_config_bytes + 1, '\0');
  file.read(bytes.data(), std::ssize(bytes));
  if (!file.is_open() || file.bad()) {
    reject("cannot read the config file {}: {}", path.string(), internal::last_system_error());
  }
  bytes.resize(static_cast<size_t>(file.gcount()));
  if (bytes.size() > max_config_bytes) {
    reject("{} is too large for a config file: the limit is 1 MiB", path.string());
  }
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  return is_utf16 ? from_utf16(bytes, path) : bytes;
}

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
    for (const auto& [key, node] : toml::parse(read_text(path))) {
      entries.push_back(entry_of(std::string(key.str()), node, path.string()));
    }
  } catch (const toml::parse_error& error) {
    reject("{}, line {}: not valid TOML: {}", path.string(), error.source().begin.line,
           error.description());
  }
  return entries;
}

}  // namespace lockstep::train
