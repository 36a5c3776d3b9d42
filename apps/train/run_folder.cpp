#include "train/run_folder.h"

#include <array>
#include <cerrno>
#include <ctime>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"

#include "train/run_files.h"
#include "train/tensorboard.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::read_whole_file;
using internal::reject;

namespace {

constexpr const char* metrics_name = "metrics.jsonl";
constexpr std::array all_names = {checkpoint_name, model_name,   best_name,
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

fs::path create_default_folder(const std::string& app_name) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string name = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", app_name, local);
  fs::path path = name;
  for (int copy = 2; !create_folder(path); ++copy) path = fmt::format("{}-{}", name, copy);
  return path;
}

/// The contents of the files that a resumed run goes on with.
struct History {
  std::string best{};
  std::string metrics{};
};

History history_of(const Origin& origin, const fs::path& own_folder, bool goes_on_here) {
  const fs::path folder = goes_on_here ? own_folder : origin.path.parent_path();
  const auto read = [&](const char* name) {
    return fs::exists(folder / name) ? read_whole_file(folder / name) : "";
  };
  History history{read(best_name), metrics_up_to(origin.checkpoint.state, read(metrics_name))};
  // The files beside a renamed checkpoint may be those of any run.
  const bool is_of_this_run =
      goes_on_here || origin.path.filename() == checkpoint_name ||
      internal::Digest().add(history.best).finish() == origin.checkpoint.state.saved_sha256;
  return is_of_this_run ? history : History();
}

}  // namespace

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code either_is_missing;
  return fs::equivalent(a, b, either_is_missing);
}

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
  const History history =
      origin && !config.evaluate ? history_of(*origin, path_, goes_on_here) : History();
  if (!goes_on_here) make_room(config);
  for (const char* name : all_names) internal::remove_unfinished_versions(path_ / name);
  if (config.evaluate) return;

  if (origin && !goes_on_here) {
    if (!history.best.empty()) write(best_name, history.best);
    // From now on the folder can be resumed by itself.
    write(checkpoint_name, read_whole_file(origin->path));
  }
  open_metrics(history.metrics);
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
        config.evaluate ? "summary.json, details.json and report.html" : "files");
  }
  if (config.evaluate) return;
  // Left in place, they would be taken for this run's own.
  for (const char* name : all_names) {
    if (!is_same_file(path_ / name, config.init_from)) fs::remove(path_ / name);
  }
  remove_event_files(path_);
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
