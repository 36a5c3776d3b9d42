#include "report/study/trial.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "report/sections.h"

namespace lockstep::train::report {

namespace fs = std::filesystem;

namespace {

Trial read_trial(const fs::path& folder) try {
  Run run = read_run(folder, Trace::skip);
  std::vector<Point> training_loss = by_step(run, &Record::loss);
  const auto release = [](auto& list) { std::exchange(list, {}); };
  release(run.steps);
  release(run.sharding);
  release(run.buckets);
  release(run.confusion);
  release(run.mistakes);
  return {std::move(run), std::move(training_loss)};
} catch (const InputError& error) {
  return {.why_left_out = Text(error.what())};
}

std::vector<Trial> read_in_parallel(const std::vector<fs::path>& folders) {
  std::vector<Trial> trials(folders.size());
  std::atomic<size_t> next = 0;
  const auto read_some = [&] {
    for (size_t i = next++; i < folders.size(); i = next++) trials[i] = read_trial(folders[i]);
  };
  // A reader that gets no thread is run by get().
  std::vector<std::future<void>> readers(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (auto& reader : readers) reader = std::async(read_some);
  for (auto& reader : readers) reader.get();
  return trials;
}

}  // namespace

Trials read_trials(const std::vector<fs::path>& folders) {
  Trials trials;
  std::vector<fs::path> distinct;
  std::set<fs::path> places;
  for (const fs::path& folder : folders) {
    std::error_code error;
    const fs::path place = fs::canonical(folder, error);
    if (error) {
      internal::reject("cannot read the folder {}: {}", internal::escape_controls(folder.string()),
                       error.message());
    }
    if (places.insert(place).second) {
      distinct.push_back(folder);
    } else {
      trials.warnings.emplace_back(folder.string() + " is named twice, and counts once");
    }
  }
  std::vector<Trial> all = read_in_parallel(distinct);
  for (Trial& trial : all) {
    if (trial.why_left_out.empty()) {
      trials.read.push_back(std::move(trial));
    } else {
      trials.warnings.emplace_back("a folder is left out: " + trial.why_left_out.bytes());
    }
  }
  if (trials.read.empty()) internal::reject("{}", all.at(0).why_left_out.bytes());
  return trials;
}

}  // namespace lockstep::train::report
