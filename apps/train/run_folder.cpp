#include "train/run_folder.h"

#include <cerrno>
#include <ctime>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <unistd.h>

#include "lockstep/internal/check.h"

#include "train/run_files.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::read_whole_file;
using internal::reject;

namespace {

constexpr const char* metrics_name = "metrics.jsonl";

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

fs::path create_default_folder(const std::string& app_name) {
  const std::string name =
      fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", app_name, fmt::localtime(std::time(nullptr)));
  fs::path path = name;
  for (int copy = 2; !create_folder(path); ++copy) path = fmt::format("{}-{}", name, copy);
  return path;
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code either_is_missing;
  return fs::equivalent(a, b, either_is_missing);
}

}  // namespace

RunFolder::RunFolder(const std::string& app_name, const Config& config,
                     const std::optional<Origin>& origin)
    : path_(config.save_dir.empty() ? create_default_folder(app_name) : fs::path(config.save_dir)) {
  create_folder(path_);
  lock_ = internal::FileDescriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems have no locks, and any other error only means that.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    reject("another run is writing to {}; choose another --save-dir", path_.string());
  }
  const bool goes_on_here = origin && !config.evaluate && holds(*origin);
  if (!goes_on_here) make_room(config);
  for (const char* name :
       {checkpoint_name, model_name, best_name, summary_name, metrics_name, predictions_name}) {
    internal::remove_unfinished_versions(path_ / name);
  }
  if (config.evaluate) return;

  // The files beside a renamed checkpoint may be those of any run.
  if (!origin || (!goes_on_here && origin->path.filename() != checkpoint_name)) {
    open_metrics("");
    return;
  }
  const fs::path earlier = goes_on_here ? path_ : origin->path.parent_path();
  if (!goes_on_here && fs::exists(earlier / best_name))
    write(best_name, read_whole_file(earlier / best_name));
  const fs::path metrics = earlier / metrics_name;
  open_metrics(
      fs::exists(metrics) ? metrics_up_to(origin->checkpoint.state, read_whole_file(metrics)) : "");
}

bool RunFolder::holds(const Origin& origin) const {
  const fs::path own = path_ / checkpoint_name;
  return is_same_file(own, origin.path) ||
         (fs::exists(own) && read_whole_file(own) == read_whole_file(origin.path));
}

void RunFolder::make_room(const Config& config) const {
  for (const std::string_view name : {checkpoint_name, model_name}) {
    if (config.overwrite || !fs::exists(path_ / name)) continue;
    const bool could_resume = name == checkpoint_name && config.resume.empty() && !config.evaluate;
    reject(
        "{} holds the {} of an earlier run; {}choose another --save-dir, or add --overwrite to "
        "replace its {}",
        path_.string(), name, could_resume ? "go on with --resume auto, " : "",
        config.evaluate ? summary_name : "files");
  }
  if (config.evaluate) return;
  // These two would be taken for this run's own. The others are replaced at its end.
  for (const char* name : {checkpoint_name, best_name}) {
    if (!is_same_file(path_ / name, config.init_from)) fs::remove(path_ / name);
  }
}

void RunFolder::open_metrics(const std::string& earlier_lines) {
  write(metrics_name, earlier_lines);
  const fs::path metrics = path_ / metrics_name;
  metrics_ = internal::FileDescriptor(open(metrics.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!metrics_.is_open())
    reject("cannot write {}: {}", metrics.string(), internal::last_system_error());
}

void RunFolder::write(std::string_view name, std::string_view bytes) const {
  internal::write_file_atomically(path_ / name, bytes);
}

void RunFolder::append_to_metrics(const std::string& line) {
  if (internal::write_all(metrics_.get(), line)) return;
  const std::string cause = internal::last_system_error();
  internal::fail("cannot write {}: {}", (path_ / metrics_name).string(), cause);
}

}  // namespace lockstep::train
