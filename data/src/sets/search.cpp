#include "sets/search.h"

#include <algorithm>
#include <system_error>

#include "lockstep/internal/check.h"
#include "lockstep/internal/stall.h"

#include "sets/catalog.h"
#include "sets/near_misses.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr int max_depth = 3;

struct Folder {
  fs::path path;
  int depth;
  /// By the last name on the way from the root that suggests a data set.
  NamedFor named_for;
};

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

/// Breadth first. The limit on depth also ends loops of links.
std::vector<Folder> walk(DatasetName dataset, const fs::path& root) {
  std::vector<Folder> folders{{root, 0, NamedFor::nothing}};
  for (size_t i = 0; i < folders.size() && folders[i].depth < max_depth; ++i) {
    const Folder parent = folders[i];
    for (const fs::path& path : entries_of(parent.path, is_folder)) {
      const NamedFor own = named_for(dataset, path.filename().string());
      folders.push_back(
          {path, parent.depth + 1, own == NamedFor::nothing ? parent.named_for : own});
    }
  }
  return folders;
}

}  // namespace

Search::Search(DatasetName dataset, const fs::path& root) : dataset_(dataset), root_(root) {
  std::vector<fs::path> unnamed;
  for (const Folder& folder : walk(dataset, root)) {
    if (folder.depth == 0 || folder.named_for == NamedFor::wanted) {
      folders_.push_back(folder.path);
    } else {
      (folder.named_for == NamedFor::nothing ? unnamed : passed_over_).push_back(folder.path);
    }
  }
  folders_.insert(folders_.end(), unnamed.begin(), unnamed.end());
}

std::vector<fs::path> Search::find_together(const std::vector<std::string>& names,
                                            const FindFile& find_file) {
  for (const fs::path& folder : folders_) {
    std::vector<fs::path> files;
    std::string lacking;
    for (const std::string& name : names) {
      if (const auto file = find_file(folder, name)) {
        files.push_back(*file);
      } else if (lacking.empty()) {
        lacking = name;
      }
    }
    if (lacking.empty()) return files;
    if (!files.empty() && near_miss_.empty()) {
      near_miss_ =
          fmt::format("found {} but no {} beside it", list_paths({files.front()}), lacking);
    }
  }
  return {};
}

void Search::reject_as_missing(std::string_view wanted) const {
  const CatalogEntry& entry = catalog(dataset_);
  std::string message =
      fmt::format("{} not found: looked for {} in {}", entry.title, wanted, list_paths(folders_));
  std::error_code error;
  const fs::directory_iterator listing(root_, error);
  if (error && !is_file(root_)) message += fmt::format(" ({})", error.message());
  if (!near_miss_.empty()) message += "; " + near_miss_;
  if (!passed_over_.empty()) {
    message +=
        fmt::format("; passed over {}, named for another data set", list_paths(passed_over_));
  }
  if (near_miss_.empty()) {
    std::vector<fs::path> all = folders_;
    all.insert(all.end(), passed_over_.begin(), passed_over_.end());
    const std::string instead = describe_near_misses(dataset_, root_, all);
    if (!instead.empty()) message += "; " + instead;
  }
  message += "; get it with --download or data::download()";
  if (!entry.package.empty()) {
    message += fmt::format(", or install Debian's {} package and use /usr/share/datasets/{}",
                           entry.package, entry.folder);
  }
  throw InputError(message);
}

bool is_file(const fs::path& path) {
  const internal::FileWait wait("looking for", path);
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::vector<fs::path> entries_of(const fs::path& folder,
                                 const std::function<bool(const fs::directory_entry&)>& keep) {
  const internal::FileWait wait("reading", folder);
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const internal::FileWait next("looking for", entry->path());
    if (keep(*entry)) paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace lockstep::data
