#include "lockstep/internal/picture_folders.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "lockstep/internal/escape.h"

#include "sets/folder_walk.h"

namespace lockstep::data {

namespace fs = std::filesystem;
using internal::escape_controls;

std::string list_extensions(const ExtensionCounts& counts) {
  constexpr size_t most = 10;
  std::vector<std::pair<std::string, int64_t>> kinds(counts.begin(), counts.end());
  std::ranges::sort(kinds, {},
                    [](const auto& kind) { return std::pair(-kind.second, kind.first); });
  std::string text;
  for (const auto& [extension, count] : std::span(kinds).first(std::min(most, kinds.size()))) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count,
                        extension.empty() ? "with no extension" : escape_controls(extension));
  }
  return kinds.size() > most ? text + ", and others" : text;
}

std::string list_some(const std::vector<std::string>& names) {
  constexpr size_t most = 5;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    text += fmt::format("{}'{}'", i == 0 ? "" : ", ", escape_controls(names[i]));
  }
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

FolderContents list_folder(const fs::path& folder) {
  FolderContents contents;
  contents.folders = FolderWalk(folder).list_root(
      [&](std::string_view name) { contents.pictures.push_back(folder / name); },
      [&](std::string_view name) { ++contents.other_files[fs::path(name).extension()]; });
  std::ranges::sort(contents.pictures);
  return contents;
}

FolderContents picture_files(const fs::path& folder) {
  FolderContents contents = list_folder(folder);
  const FolderWalk walk(folder);
  fs::path current;
  for (const std::string& name : contents.folders) {
    walk.visit_class(
        name, [&](std::string_view path) { current = folder / path; },
        [&](std::string_view file) { contents.pictures.push_back(current / file); },
        [&](std::string_view file) { ++contents.other_files[fs::path(file).extension()]; });
  }
  std::ranges::sort(contents.pictures);
  return contents;
}

}  // namespace lockstep::data
