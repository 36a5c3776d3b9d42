#include "sets/folder_walk.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <utility>

#include <dirent.h>
#include <sys/stat.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/stall.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using internal::escape_controls;

enum class EntryKind { folder, file };

[[noreturn]] void reject_folder(const fs::path& folder) {
  const std::string cause = internal::last_system_error();
  internal::reject("cannot read the folder {}: {}", escape_controls(folder.native()), cause);
}

bool is_litter(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db";
}

bool has_picture_extension(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return false;
  std::string extension(name.substr(dot));
  for (char& c : extension) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return picture_extensions.ends_with(extension) ||
         picture_extensions.find(extension + ' ') != std::string_view::npos;
}

/// Asks about an entry only if the listing does not tell, as that is slow on a network.
EntryKind kind_of(DIR* folder, const dirent& entry) {
  if (entry.d_type == DT_DIR) return EntryKind::folder;
  if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return EntryKind::file;
  struct stat status{};
  const bool exists = fstatat(dirfd(folder), entry.d_name, &status, 0) == 0;
  return exists && S_ISDIR(status.st_mode) ? EntryKind::folder : EntryKind::file;
}

void list(const fs::path& path, const std::function<void(std::string_view, EntryKind)>& on_entry) {
  const internal::FileWait wait("reading", path);
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) reject_folder(path);
  while (true) {
    errno = 0;
    const dirent* entry = readdir(folder.get());
    if (entry == nullptr) break;
    const internal::FileWait next("reading", path);  // So that each entry counts as progress.
    if (!is_litter(entry->d_name)) on_entry(entry->d_name, kind_of(folder.get(), *entry));
  }
  if (errno != 0) reject_folder(path);
}

}  // namespace

FolderWalk::FolderWalk(fs::path root)
    : root_(std::move(root)), root_and_above_{identity_of(root_)} {
  // Both ways up count, as the root may itself be a link.
  std::error_code ignored;
  for (fs::path path : {fs::canonical(root_, ignored), fs::absolute(root_).lexically_normal()}) {
    while (path.has_relative_path()) {
      path = path.parent_path();
      if (fs::exists(path, ignored)) root_and_above_.push_back(identity_of(path));
    }
  }
}

FolderWalk::Identity FolderWalk::identity_of(const fs::path& folder) {
  const internal::FileWait wait("looking for", folder);
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) reject_folder(folder);
  return {status.st_dev, status.st_ino};
}

std::vector<std::string> FolderWalk::classes() const {
  const auto refuse_broken_link = [&](std::string_view name) {
    std::error_code error;
    if (!fs::exists(root_ / name, error)) {
      internal::reject("the link {} leads nowhere; if it is a class, the labels would shift",
                       escape_controls((root_ / name).native()));
    }
  };
  return list_root([](std::string_view /*picture*/) {}, refuse_broken_link);
}

std::vector<std::string> FolderWalk::list_root(
    const std::function<void(std::string_view)>& on_picture,
    const std::function<void(std::string_view)>& on_other_file) const {
  std::vector<std::string> names;
  list(root_, [&](std::string_view name, EntryKind kind) {
    if (kind != EntryKind::folder) {
      (has_picture_extension(name) ? on_picture : on_other_file)(name);
    } else if (std::ranges::count(root_and_above_, identity_of(root_ / name)) == 0) {
      names.emplace_back(name);
    }
  });
  std::ranges::sort(names);
  return names;
}

void FolderWalk::visit_class(const std::string& name,
                             const std::function<void(std::string_view)>& on_folder,
                             const std::function<void(std::string_view)>& on_picture,
                             const std::function<void(std::string_view)>& on_other_file) const {
  // torchvision sorts whole paths, which is not depth first: a, a-b, a/b. A folder sorts after its
  // parent, so always taking the least that is pending gives that order.
  using Above = std::shared_ptr<const std::vector<Identity>>;
  std::map<std::string, Above> pending{
      {name, std::make_shared<std::vector<Identity>>(root_and_above_)}};
  while (!pending.empty()) {
    const auto next = pending.extract(pending.begin());
    const std::string& path = next.key();
    const Identity identity = identity_of(root_ / path);
    if (std::ranges::count(*next.mapped(), identity) > 0) continue;
    const auto above = std::make_shared<std::vector<Identity>>(*next.mapped());
    above->push_back(identity);

    on_folder(path);
    list(root_ / path, [&](std::string_view entry, EntryKind kind) {
      if (kind == EntryKind::folder) {
        pending.emplace(fmt::format("{}/{}", path, entry), above);
      } else if (has_picture_extension(entry)) {
        on_picture(entry);
      } else {
        on_other_file(entry);
      }
    });
  }
}

}  // namespace lockstep::data
