#include "logging/run_folder.h"

#include <array>
#include <cerrno>
#include <ctime>
#include <sstream>
#include <utility>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/json_limits.h"
#include "lockstep/internal/stall.h"

#include "logging/json.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::read_whole_file;
using internal::reject;

namespace {

constexpr std::array all_names = {checkpoint_name, weights_name, best_name,
                                  summary_name,    metrics_name, predictions_name,
                                  details_name,    trace_name,   report_name};

/// True if the folder is new.
bool create_folder(const fs::path& path) {
  std::error_code error;
  const bool is_new = fs::create_directories(path, error);
  if (error) reject("cannot create the folder {}: {}", path.string(), error.message());
  if (access(path.c_str(), W_OK | X_OK) != 0) {
    reject("cannot write to the folder {}: {}", path.string(), internal::last_system_error());
  }
  return is_new;
}

fs::path create_default_folder(const std::string& task_name) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string name =
      fmt::format("{}/{}-{:%Y%m%d-%H%M%S}", default_parent_folder, task_name, local);
  fs::path path = name;
  for (int copy = 2; !create_folder(path); ++copy) path = fmt::format("{}-{}", name, copy);
  return path;
}

/// The lines that a run which goes on from `progress` will not write again.
std::string metrics_up_to(const Progress& progress, const std::string& metrics) {
  std::string kept;
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    Json record = internal::json_over_limits(line) ? Json() : Json::parse(line, nullptr, false);
    if (!record.is_object()) continue;  // A crash cut it short.
    const bool is_past = record["kind"] == "epoch" ? record["epoch"] <= progress.epochs_done
                                                   : record["step"] <= progress.step;
    if (is_past) kept += line + "\n";
  }
  return kept;
}

/// The contents of the files that a resumed run goes on with.
struct History {
  std::string best{};
  std::string metrics{};
};

History history_of(const Resume& resume, const fs::path& own_folder, bool goes_on_here) {
  const fs::path folder = goes_on_here ? own_folder : resume.path.parent_path();
  const auto read = [&](const char* name) {
    return fs::exists(folder / name) ? read_whole_file(folder / name) : "";
  };
  History history{read(best_name), metrics_up_to(resume.checkpoint.progress, read(metrics_name))};
  // The files beside a renamed checkpoint may be those of any run.
  const bool is_of_this_run = goes_on_here || resume.path.filename() == checkpoint_name ||
                              internal::Digest().add(history.best).finish() ==
                                  resume.checkpoint.callbacks.get<std::string>(best_sha256_key);
  return is_of_this_run ? history : History();
}

bool holds(const fs::path& folder, const Resume& resume) {
  const fs::path own = folder / checkpoint_name;
  return is_same_file(own, resume.path) ||
         (fs::exists(own) && fs::file_size(own) == fs::file_size(resume.path) &&
          read_whole_file(own) == read_whole_file(resume.path));
}

void make_room(const fs::path& folder, const Options& options) {
  for (const std::string_view name : {checkpoint_name, weights_name}) {
    if (options.overwrite || !fs::exists(folder / name)) continue;
    const bool could_resume =
        name == checkpoint_name && options.resume.empty() && !options.evaluate;
    reject(
        "{} holds the {} of an earlier run; {}choose another --save-dir, or add --overwrite to "
        "replace its {}",
        folder.string(), name, could_resume ? "go on with --resume auto, " : "",
        options.evaluate ? "summary.json, details.json and report.html" : "files");
  }
  if (options.evaluate) return;
  // Left in place, they would be taken for this run's own.
  for (const char* name : all_names) {
    if (!is_same_file(folder / name, options.init_from)) fs::remove(folder / name);
  }
  for (const auto& file : fs::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (name.starts_with(events_prefix) && name.ends_with(events_suffix)) remove(file.path());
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

LogFile::LogFile(const RunFolder& folder, const std::string& name)
    : path_(folder.folder_.path / name),
      file_(openat(folder.folder_.descriptor.get(), name.c_str(),
                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_.is_open())
    reject("cannot write {}: {}", path_.string(), internal::last_system_error());
}

void LogFile::append(std::string_view record) {
  const internal::FileWait wait("writing", path_);
  if (internal::write_all(file_.get(), record)) return;
  const std::string cause = internal::last_system_error();
  internal::fail("cannot write {}: {}", path_.string(), cause);
}

void RunFolder::open(const std::string& task_name, Options& options,
                     const std::optional<Resume>& resume) {
  if (options.save_dir.empty()) options.save_dir = create_default_folder(task_name);
  const fs::path folder = options.save_dir;
  const internal::FileWait wait("opening", folder);
  create_folder(folder);
  folder_ = {folder,
             internal::FileDescriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))};
  if (!is_open())
    reject("cannot open the folder {}: {}", folder.string(), internal::last_system_error());
  // Some file systems have no locks, and any other error only means that.
  if (flock(folder_.descriptor.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    reject("another run is writing to {}; choose another --save-dir", folder.string());
  }
  const bool goes_on_here = resume && !options.evaluate && holds(folder, *resume);
  const History history =
      resume && !options.evaluate ? history_of(*resume, folder, goes_on_here) : History();
  if (!goes_on_here) make_room(folder, options);
  for (const char* name : all_names) internal::remove_unfinished_versions(folder / name);
  if (options.evaluate) return;

  if (resume && !goes_on_here) {
    if (!history.best.empty()) write(best_name, history.best);
    // From now on the folder can be resumed by itself.
    write(checkpoint_name, read_whole_file(resume->path));
  }
  write(metrics_name, history.metrics);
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
  try {
    internal::write_file_atomically(name, bytes, &folder_);
  } catch (const Error&) {
    locate();  // It may know the cause better.
    throw;
  }
}

void RunFolder::remove(const char* name) const {
  if (unlinkat(folder_.descriptor.get(), name, 0) == 0 || errno == ENOENT) return;
  const std::string cause = internal::last_system_error();
  internal::fail("cannot remove {}: {}", (folder_.path / name).string(), cause);
}

}  // namespace lockstep::train
