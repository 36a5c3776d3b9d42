#include "report/report.h"

#include <algorithm>
#include <iostream>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"

#include "commands.h"
#include "logging/run_folder.h"
#include "report/sections.h"
#include "report/study/study.h"
#include "table_file.h"

namespace lockstep::cli {

namespace fs = std::filesystem;
namespace pages = train::report;

namespace {

fs::path default_page(const std::vector<fs::path>& folders) {
  if (folders.size() == 1) return folders.front() / train::report_name;
  if (pages::holds_run(".")) {
    internal::reject(
        "./{} is the place of this folder's own report; give the comparison a file with -o",
        train::report_name);
  }
  return train::report_name;
}

fs::path csv_file(const fs::path& csv, const fs::path& page_file) {
  if (pages::replaceable_file(csv, ".csv") == page_file) {
    internal::reject("cannot write {}: the page goes there",
                     internal::escape_controls(csv.string()));
  }
  return replaceable_table(csv, pages::csv_start, "report");
}

bool has_several_seeds(const pages::Study& study) {
  return std::ranges::any_of(study.groups,
                             [](const pages::Group& group) { return group.counted.size() > 1; });
}

}  // namespace

void report(const ReportOptions& options) {
  const std::vector<fs::path> folders(options.runs.begin(), options.runs.end());
  // A few runs are also shown one by one, so then each must be sound.
  const bool are_few = folders.size() <= pages::most_compared_runs;
  const pages::Runs runs = are_few ? pages::read_runs(folders) : pages::Runs();

  const fs::path page = options.output.empty() ? default_page(folders) : fs::path(options.output);
  const fs::path page_file = pages::replaceable_file(page, ".html");
  const fs::path table_file = options.csv.empty() ? "" : csv_file(options.csv, page_file);

  const pages::Study study = pages::study_of(pages::read_trials(folders));
  const bool shows_study = !are_few || has_several_seeds(study);
  const std::string sections =
      shows_study ? study_results(study) + study_curves(study) + study_runs(study) : "";

  // Neither file is replaced until both are written.
  internal::AtomicFile new_page(page_file);
  new_page.write(are_few ? pages::page_of_runs(runs, sections)
                         : pages::page("A study of " + extent_of(study), sections));
  if (!table_file.empty()) internal::write_file_atomically(table_file, as_csv(study));
  new_page.commit();

  if (shows_study || !table_file.empty()) {
    for (const pages::Text& warning : study.warnings)
      std::cerr << "lockstep: warning: " + warning.printable() + "\n";
    std::cout << as_terminal_text(study);
  }
  if (!table_file.empty())
    std::cout << "the table is in " + internal::escape_controls(options.csv) + "\n";
  std::cout << "the report is in " + internal::escape_controls(page.string()) + "\n";
}

}  // namespace lockstep::cli
