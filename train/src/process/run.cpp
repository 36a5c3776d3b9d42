#include "lockstep/train/run.h"

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#include <fmt/format.h>

#include "lockstep/train/trainer.h"

#include "launch/launch.h"
#include "launch/signals.h"
#include "process/signals.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

/// The main thread gets the same error from its next collective, and then ends the run in good
/// order. But it may be in the middle of a long step.
void exit_after_grace(const std::string& cause) {
  const auto leave = [line = "error: " + cause + "\n"](std::chrono::seconds grace) {
    std::this_thread::sleep_for(grace);
    std::fputs(line.c_str(), stderr);
    std::_Exit(1);
  };
  try {
    std::thread(leave, std::chrono::seconds(2)).detach();
  } catch (const std::system_error&) {
    leave({});
  }
}

Outcome run_rank(const Task& task, const Options& options) {
  const auto group = init_process_group(options, exit_after_grace);
  Trainer trainer(task, options, *group);
  const Result result = options.evaluate ? trainer.run() : trainer.run(catch_stop_signals());
  if (!result.interrupt) return {};
  const auto [signal, rank] = *result.interrupt;
  return {status_of_signal(signal),
          fmt::format(
              "stopped after step {} by {} on rank {}; to go on, add --save-dir {} --resume auto",
              result.steps, signal_name(signal), rank, shell_word(trainer.options().save_dir))};
}

Outcome run_program(const Task& task, int argc, char** argv) {
  std::optional<Options> options = parse_options(task, {argv + 1, argv + argc});
  if (!options) return {};
  if (options->multiprocessing_distributed && options->device != "cpu") {
    if (const std::optional<Outcome> outcome = launch_per_gpu(*options, argv)) return *outcome;
  }
  return run_rank(task, *options);
}

}  // namespace

int run(const Task& task, int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // A reader that has gone away is no reason to lose the run.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then gets a message, like a full disk.
  exit_on_stop_signals();
  Outcome outcome;
  try {
    outcome = run_program(task, argc, argv);
  } catch (const InputError& error) {
    outcome = {status_bad_input, fmt::format("error: {}", error.what())};
  } catch (const std::system_error& error) {
    outcome = {status_failed, fmt::format("error: {}", error.what())};
    if (error.code() == std::errc::resource_unavailable_try_again)
      outcome.cause += "; see the limits on threads and memory, ulimit -u and -v";
  } catch (const std::exception& error) {
    outcome = {status_failed, fmt::format("error: {}", error.what())};
  }
  if (!outcome.cause.empty()) std::fputs((outcome.cause + "\n").c_str(), stderr);
  return outcome.status;
}

}  // namespace lockstep::train
