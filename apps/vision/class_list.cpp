#include "vision/class_list.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "lockstep/internal/check.h"
#include "lockstep/internal/text_file.h"

namespace lockstep::vision {

std::vector<std::string> read_class_list(const std::filesystem::path& path) {
  std::string text = internal::read_text_file(path);
  if (text.find('\0') != std::string::npos)
    internal::reject("{} is not text; save the names of the classes as UTF-8", path.string());
  std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  std::vector<std::string> names;
  for (std::string line; std::getline(lines >> std::ws, line);)
    names.push_back(line.substr(0, line.find_last_not_of(" \t") + 1));
  if (names.empty()) internal::reject("{} names no class; write one to a line", path.string());
  return names;
}

std::optional<std::string> warning_on_order(const std::vector<std::string>& listed,
                                            const std::vector<std::string>& stored) {
  std::map<std::string, size_t> labels;
  for (size_t label = 0; label < stored.size(); ++label) labels.emplace(stored[label], label);
  for (size_t label = 0; label < listed.size(); ++label) {
    const auto own = labels.find(listed[label]);
    if (own == labels.end() || own->second == label) continue;
    return fmt::format("--classes gives '{}' the label {}, but the weights learned it as {}",
                       own->first, label, own->second);
  }
  return std::nullopt;
}

}  // namespace lockstep::vision
