#include <filesystem>
#include <iostream>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "commands.h"
#include "logging/run_folder.h"
#include "report/report.h"
#include "scale/output.h"

namespace lockstep::cli {

void scale(const ScaleOptions& options) {
  const train::report::Run run = train::report::read_run(options.run);
  const dist::LinkOptions link{std::chrono::duration<double, std::milli>(options.latency_ms),
                               options.megabits_per_second};
  const Prediction prediction =
      predict_scaling(steps_to_replay(run), link, options.ranks_per_machine);
  std::filesystem::path page = options.output;
  if (page.empty()) page = std::filesystem::path(options.run) / train::scale_name;
  if (train::is_same_file(page, page.parent_path() / train::report_name) &&
      train::report::holds_run(std::filesystem::absolute(page).parent_path())) {
    internal::reject("cannot write {}: it is a run's report",
                     internal::escape_controls(page.string()));
  }
  train::report::write_page(page, as_page(prediction, run.name));
  std::cout << as_text(prediction) + "\nthe charts are in " +
                   internal::escape_controls(page.string()) + "\n";
}

}  // namespace lockstep::cli
