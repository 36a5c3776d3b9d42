#include "lockstep/internal/picture_folders.h"

#include <algorithm>

#include <fmt/format.h>

#include "lockstep/internal/listing.h"

#include "sets/folder_walk.h"

namespace lockstep::data {

namespace fs = std::filesystem;

std::string list_extensions(const ExtensionCounts& counts) {
  constexpr size_t most = 10;
  std::vector<std::pair<std::string, int64_t>> kinds(counts.begin(), counts.end());
  std::ranges::sort(kinds, {},
                    [](const auto& kind) { return std::pair(-kind.second, kind.first); });
  kinds.resize(std::min(most, kinds.size()));  // "and 3 more" would read as a number of files.
  const std::string text = internal::list_first(most, kinds, [](const auto& kind) {
    return fmt::format("{} {}", kind.second, kind.first.empty() ? "with no extension" : kind.first);
  });
  return counts.size() > most ? text + ", and others" : text;
}

std::string warning_on_extensions(const ExtensionCounts& counts) {
  return fmt::format(
      "files left out for their extension: {}; convert any that are pictures to JPEG or PNG",
      list_extensions(counts));
}

std::string list_quoted(const std::vector<std::string>& names) {
  return internal::list_first(5, names, [](const std::string& name) { return "'" + name + "'"; });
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
