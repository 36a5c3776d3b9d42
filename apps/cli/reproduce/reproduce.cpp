#include <iostream>
#include <system_error>

#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/version.h"

#include "commands.h"
#include "launch/job.h"
#include "logging/run_folder.h"
#include "process/affinity.h"
#include "reproduce/command.h"
#include "reproduce/differences.h"
#include "text/format.h"

namespace lockstep::cli {

namespace fs = std::filesystem;
using internal::escape_controls;
using internal::reject;

namespace {

/// With it, --pretrained downloads nothing.
constexpr const char* offline_variable = "HF_HUB_OFFLINE";

void print_line(const std::string& line) {
  std::cout << escape_controls(line) + "\n" << std::flush;
}

void print_list(const std::string& heading, const std::vector<std::string>& items) {
  if (!items.empty()) print_line(heading + ":");
  for (const std::string& item : items) print_line("  " + item);
}

void warn(const std::string& text) {
  std::cerr << "warning: " + escape_controls(text) + "\n";
}

bool has_other_weights(const RecordedRun& run) {
  const fs::path path = run.folder / train::weights_name;
  std::error_code absent;
  return is_regular_file(path, absent) &&
         internal::Digest().add(internal::read_whole_file(path)).finish() != run.weights_sha256;
}

/// What the user should know before waiting for the training.
void warn_of_doubts(const RecordedRun& run, const TrainingCommand& command) {
  const std::string arithmetic = train::entry_of(run.environment, "arithmetic");
  if (arithmetic != std::to_string(arithmetic_version())) {
    warn(fmt::format("the run has version {} of the arithmetic, and this Lockstep has version {}",
                     arithmetic, arithmetic_version()));
  }
  for (const std::string& name : command.unknown_settings)
    warn(fmt::format("this {} has no --{}, so it trains without", run.app, name));
  for (const std::string& caveat : run.caveats) warn("the run says: " + caveat);
}

void require_temporary_folder_outside(const fs::path& run) {
  const std::string named = internal::TemporaryFolder::parent();
  std::error_code error;
  const fs::path parent = fs::canonical(named, error);
  if (error || access(parent.c_str(), W_OK | X_OK) != 0)
    reject("cannot make a folder in {}; set TMPDIR to a folder that you can write to", named);
  if (*parent.lexically_relative(fs::canonical(run)).begin() != "..")
    reject("{} is in the run's folder; set TMPDIR to a folder outside it", parent.string());
}

/// The trainer's advice on downloads does not apply here.
std::string in_own_words(std::string error, const TrainingCommand& command) {
  if (error.find(offline_variable) != std::string::npos)
    return "the run's pretrained weights are not in the cache; name the file with --init-from";
  if (error.find("--download") != std::string::npos)
    return fmt::format("the data set is not in \"{}\", and reproduce downloads nothing",
                       command.data.string());
  if (constexpr std::string_view prefix = "error: "; error.starts_with(prefix))
    error.erase(0, prefix.size());
  return "cannot train the run again: " + error;
}

struct Repetition {
  train::Outcome outcome{};
  RecordedRun run{};  ///< After a failure, only its log.
};

Repetition train_again(const TrainingCommand& command) {
  internal::allow_open_files(train::descriptors_per_rank * command.ranks);
  train::undo_openmp_binding();
  const train::SignalQueue
      signals;  // It outlives the folder, so that no signal leaves that behind.
  const internal::TemporaryFolder temporary;
  const fs::path folder = fs::absolute(temporary.path());
  // Ranks that are asked to stop have nothing worth saving.
  train::Job job(signals, std::chrono::seconds(0), train::LaunchMode::transparent);
  for (int rank = 0; rank < command.ranks; ++rank) {
    std::vector<std::string> words = command.words;
    words.insert(words.end(),
                 {"--save-dir=" + (folder / "run").string(),
                  "--dist-url=file://" + (folder / "store").string(),
                  fmt::format("--world-size={}", command.ranks), fmt::format("--rank={}", rank),
                  fmt::format("--local-rank={}", rank)});
    job.start_rank(rank, words, {{offline_variable, "1"}});
  }
  const train::Outcome outcome = job.run();
  if (const std::optional<int> signal = job.stop_signal()) {
    return {{train::status_of_signal(*signal),
             fmt::format("stopped by {}, with nothing compared", train::signal_name(*signal))}};
  }
  if (outcome.status == 0) return {.run = read_finished_run(folder / "run")};
  return {{outcome.status, in_own_words(outcome.cause, command)},
          {.log = read_log(folder / "run")}};
}

/// What may have changed the bits, though no environment shows it.
std::vector<std::string> hidden_causes(const RecordedRun& run) {
  std::vector<std::string> causes = run.caveats;
  if (!run.setting("resume").empty())
    causes.emplace_back("The run has --resume, and records only the environment of its last part.");
  if (!run.setting("init-from").empty() || run.has_switch("pretrained"))
    causes.emplace_back("The run started from a file of weights, whose hash it does not record.");
  return causes;
}

train::Outcome train_and_compare(const ReproduceOptions& options) {
  const RecordedRun run = read_finished_run(options.run);
  const TrainingCommand command = command_for(run, options);
  require_temporary_folder_outside(run.folder);
  warn_of_doubts(run, command);
  const bool has_false_weights = has_other_weights(run);
  print_line(fmt::format("training {} again on {}, in a folder that is removed afterwards",
                         options.run, train::counted(command.ranks, "rank")));

  const auto [outcome, again] = train_again(command);
  if (outcome.status <= train::status_bad_input)  // After a signal, nobody may be reading.
    print_line("the temporary folder is now removed, with any report and results named above");
  const bool agrees = outcome.status == 0 && again.weights_sha256 == run.weights_sha256;
  const std::optional<std::string> step = first_differing_step(run.log, again.log);
  if (step) print_line("the first logged step that differs is " + *step);
  if (outcome.status != 0) return outcome;

  const auto [decisive, harmless] = changes_in(run.environment, again.environment);
  if (!agrees && !step) {
    print_line(have_common_step(run.log, again.log) ? "no logged step differs"
                                                    : "no logged step to compare");
  }
  print_list("the environment differs in what may change the bits", decisive);
  print_list("the environment differs in what changes no bit", harmless);
  if (agrees) {
    print_line("the bits agree: the weights' SHA-256 is " + run.weights_sha256);
    for (const std::string& change : changed_figures(run.results, again.results))
      warn("the run's summary.json has another result: " + change);
  } else {
    if (decisive.empty() && harmless.empty()) print_line("nothing differs in the environment");
    print_list("other possible causes", hidden_causes(run));
  }
  if (has_false_weights)
    warn("the run's model.safetensors does not have the hash that its summary.json records");
  if (agrees) return {};
  return {train::status_failed,
          fmt::format("the bits differ: the weights' SHA-256 was {} and is now {}",
                      run.weights_sha256, again.weights_sha256)};
}

}  // namespace

train::Outcome reproduce(const ReproduceOptions& options) {
  internal::occupy_standard_descriptors();
  train::Outcome outcome;
  try {
    outcome = train_and_compare(options);
  } catch (const InputError& error) {
    outcome = {train::status_bad_input, error.what()};
  }
  outcome.cause = escape_controls(outcome.cause);  // It may quote the run's files.
  return outcome;
}

}  // namespace lockstep::cli
