#include "logging/run_folder.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/stall.h"

#include "loop/agreement.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::reject;

namespace {

constexpr std::array all_names = {checkpoint_name, weights_name,     best_name,    summary_name,
                                  metrics_name,    predictions_name, details_name, trace_name,
                                  report_name,     scale_name};

// The kinds of recorded change.
constexpr std::string_view change_write = "write";
constexpr std::string_view change_append = "append";
constexpr std::string_view change_remove = "remove";

bool has_same_run(const Resume* continued) {
  return continued != nullptr && continued->own != Resume::Own::other;
}

/// Beside a damaged checkpoint, the other files may be all that is left of some other run.
void set_files_aside(const fs::path& folder) {
  fs::path aside = folder / "damaged";
  for (int copy = 2; !is_absent(aside); ++copy) aside = folder / fmt::format("damaged-{}", copy);
  fs::create_directory(aside);
  std::vector<std::string> names = event_files_in(folder);
  // The checkpoint goes last, so that a kill leaves the rest to the next attempt.
  names.insert(names.end(), all_names.rbegin(), all_names.rend());
  for (const std::string& name : names) {
    if (!is_absent(folder / name)) fs::rename(folder / name, aside / name);
  }
}

}  // namespace

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code either_is_missing;
  return fs::equivalent(a, b, either_is_missing);
}

bool is_absent(const fs::path& path) {
  const internal::FileWait wait("looking for", path);
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() == fs::file_type::not_found;
}

std::vector<std::string> event_files_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& file : fs::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (name.starts_with(events_prefix) && name.ends_with(events_suffix)) names.push_back(name);
  }
  return names;
}

bool holds(const fs::path& folder, const Resume& resume, bool is_reader) {
  const fs::path own = folder / checkpoint_name;
  const internal::FileWait wait("looking for", own);
  std::error_code is_missing;
  return (is_reader && is_same_file(own, resume.path)) ||
         (resume.own != Resume::Own::damaged &&
          fs::file_size(own, is_missing) == resume.bytes.size() &&
          internal::read_whole_file(own) == resume.bytes);
}

LogFile::LogFile(const RunFolder& folder, const std::string& name)
    : folder_(folder),
      name_(name),
      path_(folder.folder_.path / name),
      file_(openat(folder.folder_.descriptor.get(), name.c_str(),
                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_.is_open())
    reject("cannot write {}: {}", path_.string(), internal::last_system_error());
}

void LogFile::append(std::string_view record) {
  const internal::FileWait wait("writing", path_);
  folder_.record(change_append, name_, record);
  if (internal::write_all(file_.get(), record)) return;
  const std::string cause = internal::last_system_error();
  internal::fail("cannot write {}: {}", path_.string(), cause);
}

void RunFolder::lock(const fs::path& folder) {
  const internal::FileWait wait("opening", folder);
  folder_ = {folder,
             internal::FileDescriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))};
  if (!is_open())
    reject("cannot open the folder {}: {}", folder.string(), internal::last_system_error());
  // Some file systems have no locks, and any other error only means that.
  if (flock(folder_.descriptor.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    reject("another run is writing to {}; choose another --save-dir", folder.string());
  }
}

void RunFolder::require_room(const Options& options, const Resume* continued) const {
  if (options.overwrite || has_same_run(continued)) return;
  const internal::FileWait wait("opening", folder_.path);
  for (const std::string_view name : {checkpoint_name, weights_name}) {
    if (!fs::exists(folder_.path / name)) continue;
    const bool could_resume =
        name == checkpoint_name && options.resume != "auto" && !options.evaluate;
    reject(
        "{} holds the {} of an earlier run; {}choose another --save-dir, or add --overwrite to "
        "replace its {}",
        folder_.path.string(), name, could_resume ? "go on with --resume auto, " : "",
        options.evaluate ? "summary.json, details.json and report.html" : "files");
  }
}

void RunFolder::make_room(const Options& options, const Resume* continued) const {
  if (options.evaluate) return;
  const internal::FileWait wait("opening", folder_.path);
  const auto remove_unless_start = [&](const char* name) {
    if (!is_same_file(folder_.path / name, options.init_from)) remove(name);
  };
  if (continued != nullptr && continued->own == Resume::Own::damaged)
    return set_files_aside(folder_.path);
  if (!has_same_run(continued)) {
    // Left in place, they would be taken for this run's own.
    for (const char* name : all_names) remove_unless_start(name);
    for (const std::string& name : event_files_in(folder_.path)) remove(name.c_str());
    return;
  }
  // The results of an earlier stop. A whole checkpoint stays until the newer one replaces it.
  for (const char* name : {summary_name, weights_name, predictions_name, report_name})
    remove_unless_start(name);
}

void RunFolder::remove_unfinished_files() const {
  const internal::FileWait wait("opening", folder_.path);
  for (const char* name : all_names) internal::remove_unfinished_versions(folder_.path / name);
}

fs::path RunFolder::locate() const {
  const internal::FileWait wait("looking for", folder_.path);
  struct stat held{};
  struct stat named{};
  // If the file system cannot tell, the next write will.
  if (fstat(folder_.descriptor.get(), &held) != 0) return folder_.path;
  if (stat(folder_.path.c_str(), &named) == 0 && named.st_dev == held.st_dev &&
      named.st_ino == held.st_ino)
    return folder_.path;
  internal::require(held.st_nlink > 0,
                    "the run's folder {} has been deleted, so it has nowhere to save",
                    folder_.path.string());
  std::error_code unknown;
  const fs::path moved =
      fs::read_symlink(fmt::format("/proc/self/fd/{}", folder_.descriptor.get()), unknown);
  return unknown ? folder_.path : moved;
}

void RunFolder::write(std::string_view name, std::string_view bytes) const {
  write_unrecorded(name, bytes);
  record(change_write, name, bytes);
}

void RunFolder::write_unrecorded(std::string_view name, std::string_view bytes) const {
  try {
    internal::write_file_atomically(name, bytes, &folder_);
  } catch (const Error&) {
    locate();  // It may know the cause better.
    throw;
  }
}

void RunFolder::remove(const char* name) const {
  record(change_remove, name, "");
  if (unlinkat(folder_.descriptor.get(), name, 0) == 0 || errno == ENOENT) return;
  const std::string cause = internal::last_system_error();
  internal::fail("cannot remove {}: {}", (folder_.path / name).string(), cause);
}

void RunFolder::record(std::string_view kind, std::string_view name, std::string_view bytes) const {
  if (changes_) *changes_ += pack_strings({kind, name, bytes});
}

std::string RunFolder::take_changes() {
  return changes_ ? std::exchange(*changes_, {}) : "";
}

void RunFolder::apply_changes(std::string_view changes) const {
  locate();  // Says so if the folder has been deleted.
  const std::vector<std::string> fields = unpack_strings(changes);
  for (size_t i = 0; i + 2 < fields.size(); i += 3) {
    const std::string& name = fields[i + 1];
    const internal::FileWait wait("writing", folder_.path);
    if (fields[i] == change_write) write(name, fields[i + 2]);
    if (fields[i] == change_append) LogFile(*this, name).append(fields[i + 2]);
    if (fields[i] == change_remove) remove(name.c_str());
  }
}

}  // namespace lockstep::train
