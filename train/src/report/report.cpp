#include "report/report.h"

#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"

#include "report/sections.h"

namespace lockstep::train::report {

namespace fs = std::filesystem;
using internal::reject;

fs::path replaceable_file(const fs::path& output, std::string_view extension) {
  const auto refuse = [&](const std::string& cause) {
    reject("cannot write {}: {}", internal::escape_controls(output.string()), cause);
  };
  std::error_code error;
  const fs::file_status status = fs::status(output, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    refuse(fs::is_directory(status) ? "it is a folder" : "it is not a plain file");
  }
  fs::path file = fs::weakly_canonical(fs::absolute(output), error);
  if (error) refuse(error.message());
  if (fs::exists(status) && file.extension() != extension && holds_run(file.parent_path())) {
    refuse("it is one of a run's files");
  }
  if (access((file.parent_path() / ".").c_str(), W_OK) != 0) refuse(internal::last_system_error());
  return file;
}

Runs read_runs(const std::vector<fs::path>& run_folders) {
  Runs runs;
  runs.reserve(run_folders.size());
  for (const auto& folder : run_folders) runs.push_back(read_run(folder));
  return runs;
}

std::string page_of_runs(const Runs& runs, const std::string& study) {
  internal::require(!runs.empty() && runs.size() <= most_compared_runs,
                    "a page compares 1 to {} runs, not {}", most_compared_runs, runs.size());
  if (runs.size() > 1) {
    const std::string results = compared_results(runs);
    return page(fmt::format("{} runs compared", runs.size()),
                (study.empty() ? results : study + section("Run by run", "", results)) +
                    compared_settings(runs) + compared_curves(runs) + compared_timelines(runs) +
                    compared_commands(runs));
  }
  const Run& run = runs.front();
  return page(run.name.shortened().escaped(), overview(run) + curves(run) + class_scores(run) +
                                                  confusion(run) + confident_mistakes(run) +
                                                  timeline(run) + time_split(run) + link_use(run) +
                                                  buckets(run) + sharding(run) + reproduction(run));
}

void write_page(const fs::path& output, const std::string& html) {
  internal::write_file_atomically(replaceable_file(output, ".html"), html);
}

}  // namespace lockstep::train::report
