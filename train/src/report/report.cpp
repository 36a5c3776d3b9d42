#include "report/report.h"

#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "logging/run_folder.h"
#include "report/sections.h"

namespace lockstep::train::report {

namespace fs = std::filesystem;
using internal::reject;

namespace {

fs::path default_output(const std::vector<fs::path>& run_folders) {
  if (run_folders.size() == 1) return run_folders.front() / report_name;
  if (holds_run(".")) {
    reject("./{} is the place of this folder's own report; give the comparison a file with -o",
           report_name);
  }
  return report_name;
}

/// The file that `output` leads to, if a page may take its place.
fs::path replaceable_file(const fs::path& output) {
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
  if (fs::exists(status) && file.extension() != ".html" && holds_run(file.parent_path())) {
    refuse("it is one of a run's files");
  }
  if (access((file.parent_path() / ".").c_str(), W_OK) != 0) refuse(internal::last_system_error());
  return file;
}

}  // namespace

std::string html_for(const std::vector<fs::path>& run_folders) {
  if (run_folders.empty()) reject("a report needs the folder of a run");
  if (run_folders.size() > distinct_colours.size()) {
    reject("{} runs are too many to tell apart in one chart; give at most {}", run_folders.size(),
           distinct_colours.size());
  }
  Runs runs;
  for (const auto& folder : run_folders) runs.push_back(read_run(folder));
  if (runs.size() > 1) {
    return page(fmt::format("{} runs compared", runs.size()),
                compared_results(runs) + compared_settings(runs) + compared_curves(runs) +
                    compared_timelines(runs) + compared_commands(runs));
  }
  const Run& run = runs.front();
  return page(run.name.shortened().escaped(),
              overview(run) + curves(run) + timeline(run) + time_split(run) + link_use(run) +
                  buckets(run) + sharding(run) + confusion(run) + reproduction(run));
}

fs::path write_report(const std::vector<fs::path>& run_folders, fs::path output) {
  const std::string html = html_for(run_folders);
  if (output.empty()) output = default_output(run_folders);
  write_page(output, html);
  return output;
}

void write_page(const fs::path& output, const std::string& html) {
  internal::write_file_atomically(replaceable_file(output), html);
}

}  // namespace lockstep::train::report
