#include "report/report.h"

#include "lockstep/internal/check.h"

#include "report/html.h"
#include "report/sections.h"

namespace lockstep::train::report {
namespace {

std::string page_of_one(const Run& run) {
  return page(fmt::format("{}", run.name.shortened()),
              overview(run) + curves(run) + timeline(run) + time_split(run) + buckets(run) +
                  sharding(run) + confusion(run) + reproduction(run));
}

std::string page_of_several(const Runs& runs) {
  return page(fmt::format("{} runs compared", runs.size()),
              compared_results(runs) + compared_settings(runs) + compared_curves(runs) +
                  compared_timelines(runs) + compared_commands(runs));
}

}  // namespace

std::string html_for(const std::vector<std::filesystem::path>& run_folders) {
  if (run_folders.empty()) internal::reject("a report needs the folder of a run");
  if (run_folders.size() > distinct_colours.size()) {
    internal::reject("{} runs are too many to tell apart in one chart; give at most {}",
                     run_folders.size(), distinct_colours.size());
  }
  Runs runs;
  for (const auto& folder : run_folders) runs.push_back(read_run(folder));
  return runs.size() == 1 ? page_of_one(runs.front()) : page_of_several(runs);
}

}  // namespace lockstep::train::report
