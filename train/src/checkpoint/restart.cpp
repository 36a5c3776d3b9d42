#include "checkpoint/restart.h"

#include <algorithm>
#include <set>
#include <sstream>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"

#include "checkpoint/format.h"
#include "logging/run_folder.h"
#include "loop/agreement.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::environment_variable;

namespace {

struct JobName {
  std::string name;
  bool is_restart;
  bool is_of_one_command;  ///< And not of a script that may train several models, or be reused.
};

bool is_above(const char* variable, const char* least) {
  const std::string count = environment_variable(variable);
  return !count.empty() && count != least;
}

/// Each start of torchrun makes a folder with a new name, above attempt_N/LOCAL_RANK/error.json.
std::string torchrun_agent() {
  const fs::path attempt =
      fs::path(environment_variable("TORCHELASTIC_ERROR_FILE")).parent_path().parent_path();
  return attempt.filename().string().starts_with("attempt_") ? attempt.parent_path().filename()
                                                             : "";
}

std::vector<JobName> own_job_names() {
  std::vector<JobName> names;
  const auto add = [&](const std::string& prefix, const std::string& id, bool is_restart,
                       bool is_of_one_command) {
    if (!id.empty()) names.push_back({prefix + id, is_restart, is_of_one_command});
  };
  add("", run_name_from_launcher(), is_above("LOCKSTEP_RESTART", "0"), true);

  const std::string agent = torchrun_agent();
  const std::string run = environment_variable("TORCHELASTIC_RUN_ID");
  const bool has_failed = is_above("TORCHELASTIC_RESTART_COUNT", "0");
  // torchrun does not count a restart that another machine causes, by failing or by joining.
  add("torchrun-agent:", agent, has_failed || is_above("GROUP_WORLD_SIZE", "1"), true);
  if (agent.empty() || run != "none") add("torchrun:", run, has_failed, agent.empty());

  add("slurm:", environment_variable("SLURM_JOB_ID"), is_above("SLURM_RESTART_COUNT", "0"), false);
  return names;
}

bool has_name(const std::string& names, const std::string& name) {
  return (" " + names + " ").find(" " + name + " ") != std::string::npos;
}

/// Without --save-dir, each attempt would make a folder of its own.
fs::path search_default_folders(const std::string& task_name) {
  std::vector<JobName> names = own_job_names();
  std::erase_if(names,
                [](const JobName& job) { return !job.is_restart || !job.is_of_one_command; });
  if (names.empty()) return {};
  std::set<fs::path, std::greater<>> newest_first;
  std::error_code has_none;
  for (const auto& folder : fs::directory_iterator(default_parent_folder, has_none)) {
    if (folder.path().filename().string().starts_with(task_name + "-"))
      newest_first.insert(folder.path() / checkpoint_name);
  }
  for (const fs::path& checkpoint : newest_first) {
    try {
      const std::string written_by = job_names_in(checkpoint);
      const auto wrote_it = [&](const JobName& job) { return has_name(written_by, job.name); };
      if (std::ranges::any_of(names, wrote_it)) return checkpoint;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): that folder is left alone.
    }
  }
  return {};
}

}  // namespace

std::string run_name_from_launcher() {
  return environment_variable("LOCKSTEP_RUN_NAME");
}

std::string job_names() {
  std::string names;
  for (const JobName& job : own_job_names()) names += (names.empty() ? "" : " ") + job.name;
  return names;
}

bool is_restart(const Options& options) {
  return !options.evaluate && std::ranges::any_of(own_job_names(), &JobName::is_restart);
}

fs::path checkpoint_of_earlier_attempt(const std::string& task_name, const Options& options,
                                       dist::ProcessGroup& group) {
  // Rank 0 may be on a machine that is new to the job, and know of no restart.
  std::string own;
  for (const JobName& job : own_job_names()) own += job.is_restart ? job.name + "\n" : "";
  const std::string restarted =
      fmt::format("{}", fmt::join(dist::all_gather_strings(group, own), ""));

  fs::path found;
  succeed_together(group, [&] {
    if (group.rank() != 0 || restarted.empty() || options.evaluate) return;
    if (options.save_dir.empty()) {
      found = search_default_folders(task_name);
      return;
    }
    const fs::path latest = path_in_run(options, checkpoint_name);
    if (is_absent(latest)) return;
    // If the job failed before its first save, the checkpoint is an earlier run's.
    const std::string written_by = job_names_in(latest);
    std::istringstream names(restarted);
    for (std::string name; std::getline(names, name);) {
      if (has_name(written_by, name)) found = latest;
    }
  });
  return found;
}

}  // namespace lockstep::train
