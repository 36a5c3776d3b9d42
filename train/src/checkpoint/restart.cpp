#include "checkpoint/restart.h"

#include <algorithm>
#include <ctime>
#include <exception>
#include <optional>
#include <set>
#include <sstream>
#include <vector>

#include <sys/stat.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/environment.h"

#include "checkpoint/format.h"
#include "logging/run_folder.h"
#include "loop/agreement.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::environment_variable;

namespace {

struct JobName {
  bool is_restart() const { return !restarts.empty() && restarts != "0"; }
  std::string attempt() const { return name + "#" + restarts; }

  std::string name;
  std::string restarts;
  bool is_unique = true;  ///< Unlike a name that the user chose, and may have used before.
};

/// Each start of torchrun makes a folder with a new name, above attempt_N/LOCAL_RANK/error.json.
fs::path torchrun_folder() {
  const fs::path attempt =
      fs::path(environment_variable("TORCHELASTIC_ERROR_FILE")).parent_path().parent_path();
  return attempt.filename().string().starts_with("attempt_") ? attempt.parent_path() : "";
}

std::string torchrun_agent() {
  const std::string name = torchrun_folder().filename();
  return name.empty() ? name : "torchrun-agent:" + name;
}

std::optional<std::time_t> modified_at(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status.st_mtime) : std::nullopt;
}

/// When the first attempt began, if the launcher tells.
std::optional<std::time_t> start_of_job() {
  if (const fs::path folder = torchrun_folder(); !folder.empty())
    return modified_at(folder / "attempt_0");
  std::tm local{};
  local.tm_isdst = -1;
  if (strptime(run_name_from_launcher().c_str(), "%Y%m%d-%H%M%S-", &local) == nullptr) return {};
  return std::mktime(&local);
}

std::vector<JobName> own_job_names() {
  std::vector<JobName> names;
  if (const std::string name = run_name_from_launcher(); !name.empty())
    names.push_back({name, environment_variable("LOCKSTEP_RESTART")});

  const std::string agent = torchrun_agent();
  const std::string run = environment_variable("TORCHELASTIC_RUN_ID");
  const std::string restarts = environment_variable("TORCHELASTIC_RESTART_COUNT");
  if (!agent.empty()) names.push_back({agent, restarts});
  if (!run.empty() && (agent.empty() || run != "none"))
    names.push_back({"torchrun:" + run, restarts, agent.empty()});

  if (const std::string job = environment_variable("SLURM_JOB_ID"); !job.empty())
    names.push_back({"slurm:" + job, environment_variable("SLURM_RESTART_COUNT")});
  return names;
}

/// Rank 0 may be on a machine that is new to the job, and know of no restart.
std::vector<JobName> restarted_on_any_rank(dist::ProcessGroup& group) {
  std::string own;
  for (const JobName& job : own_job_names()) {
    if (job.is_restart()) own += fmt::format("{}\n{}\n{}\n", job.name, job.restarts, job.is_unique);
  }
  std::vector<JobName> all;
  for (const std::string& text : dist::all_gather_strings(group, own)) {
    std::istringstream lines(text);
    for (std::string name, restarts, is_unique; std::getline(lines, name) &&
                                                std::getline(lines, restarts) &&
                                                std::getline(lines, is_unique);)
      all.push_back({name, restarts, is_unique == "true"});
  }
  return all;
}

/// Tells apart the runs of a script that trains several models.
std::string hash_of_options(const Task& task, const Options& options) {
  internal::Digest digest;
  for (const Flag& flag : flags_of(task)) {
    if (flag.rules.resume == FlagRules::Resume::must_agree)
      digest.add(to_string(value_of(flag, options)) + '\n');
  }
  return "options:" + digest.finish().substr(0, 16);
}

/// What describe_job() left in a checkpoint.
struct RecordedJob {
  explicit RecordedJob(const fs::path& checkpoint)
      : words(" " + job_in_checkpoint(checkpoint) + " "),
        has_finished(!is_absent(checkpoint.parent_path() / summary_name)) {}

  bool has(const std::string& word) const {
    return words.find(" " + word + " ") != std::string::npos;
  }

  bool is_earlier_attempt_of(const JobName& job) const {
    return has(job.name) && !has(job.attempt());
  }

  /// torchrun does not count a restart that another machine causes, by failing or by joining.
  bool is_unfinished_run_of(const std::string& job, const std::string& options) const {
    return !job.empty() && has(job) && has(options) && !has_finished;
  }

  std::string words;
  bool has_finished;
};

/// Newest first. Without --save-dir, each attempt would make a folder of its own.
std::vector<fs::path> possible_checkpoints(const Task& task, const Options& options) {
  if (!options.save_dir.empty()) return {path_in_run(options, checkpoint_name)};
  std::vector<fs::path> checkpoints;
  std::error_code has_none;
  for (const auto& folder : fs::directory_iterator(default_parent_folder, has_none)) {
    if (folder.path().filename().string().starts_with(task.name + "-"))
      checkpoints.push_back(folder.path() / checkpoint_name);
  }
  std::ranges::sort(checkpoints, std::greater<>());
  return checkpoints;
}

/// --overwrite was meant for what was there when the job began.
void refuse_to_overwrite_newer_run(const fs::path& checkpoint, const RecordedJob& recorded,
                                   const Options& options) {
  const std::optional<std::time_t> start = start_of_job();
  const auto is_recorded = [&](const JobName& job) { return recorded.has(job.name); };
  if (!options.overwrite || !start || modified_at(checkpoint) <= start ||
      std::ranges::any_of(own_job_names(), is_recorded))
    return;
  internal::reject(
      "another run has written to {} since this job began, so a restart does not overwrite it",
      options.save_dir);
}

fs::path own_earlier_attempt(const Task& task, const Options& options,
                             const std::vector<JobName>& restarted) {
  const std::string agent = torchrun_agent();
  if (options.evaluate || (restarted.empty() && agent.empty())) return {};
  const std::string hash = hash_of_options(task, options);
  const bool has_folder = !options.save_dir.empty();
  for (const fs::path& checkpoint : possible_checkpoints(task, options)) {
    if (is_absent(checkpoint)) continue;
    try {
      const RecordedJob recorded(checkpoint);
      // In the run's own folder, other options are an error, and no reason to overwrite it.
      const auto wrote_it = [&](const JobName& job) {
        const bool is_of_job =
            recorded.is_earlier_attempt_of(job) || recorded.is_unfinished_run_of(job.name, hash);
        return is_of_job && (has_folder || (job.is_unique && recorded.has(hash)));
      };
      if (std::ranges::any_of(restarted, wrote_it) || recorded.is_unfinished_run_of(agent, hash))
        return checkpoint;
      if (has_folder && !restarted.empty())
        refuse_to_overwrite_newer_run(checkpoint, recorded, options);
    } catch (const InputError&) {
      if (has_folder && !restarted.empty()) throw;  // It may be this job's, and is not to be lost.
    }
  }
  return {};
}

}  // namespace

std::string run_name_from_launcher() {
  return environment_variable("LOCKSTEP_RUN_NAME");
}

std::string folder_named_by_launcher(const Task& task) {
  const std::string name = run_name_from_launcher();
  return name.empty() ? name : fmt::format("{}/{}-{}", default_parent_folder, task.name, name);
}

std::string describe_job(const Task& task, const Options& options, dist::ProcessGroup& group) {
  std::string own;
  for (const JobName& job : own_job_names()) {
    own += job.name + " ";
    // Under this name, any restart resumes.
    if (job.name != run_name_from_launcher()) own += job.attempt() + " ";
  }
  // Each of torchrun's agents has a name of its own, and any of them may be the one that is left.
  std::string words;
  std::set<std::string> seen;
  for (const std::string& of_rank : dist::all_gather_strings(group, own)) {
    if (seen.insert(of_rank).second) words += of_rank;
  }
  return words.empty() ? words : words + hash_of_options(task, options);
}

bool is_restart(const Options& options) {
  return !options.evaluate && std::ranges::any_of(own_job_names(), &JobName::is_restart);
}

bool find_earlier_attempt(const Task& task, Options& options, dist::ProcessGroup& group) {
  const std::vector<JobName> restarted = restarted_on_any_rank(group);
  const bool has_default_folder = from_rank_zero(group, int64_t{options.save_dir.empty()}) != 0;
  fs::path found;
  std::exception_ptr failure;
  try {
    if (has_default_folder || !options.save_dir.empty())
      found = own_earlier_attempt(task, options, restarted);
  } catch (const std::exception&) {
    failure = std::current_exception();  // It counts only if no other folder has the job's run.
  }
  const std::vector<std::string> all = dist::all_gather_strings(group, found);
  const auto first = std::ranges::find_if_not(all, &std::string::empty);
  if (first == all.end()) {
    succeed_together(group, [&] {
      if (failure) std::rethrow_exception(failure);
    });
    return false;
  }
  if (has_default_folder && options.save_dir.empty())
    options.save_dir = (found.empty() ? fs::path(*first) : found).parent_path();
  return true;
}

}  // namespace lockstep::train
