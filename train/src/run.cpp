#include "lockstep/train/run.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <system_error>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "lockstep/internal/cores.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/train/trainer.h"

#include "launch/launch.h"
#include "launch/output.h"
#include "launch/signals.h"
#include "logging/identity_log.h"
#include "loop/workers.h"
#include "options/task_options.h"
#include "process/affinity.h"
#include "process/background_output.h"
#include "process/watchdog.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

std::atomic<int> caught = 0;
std::atomic<int64_t> caught_at_ms = 0;

constexpr std::array stop_signals = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};

/// The only kind of printing that a signal handler may do. It does not wait for a paused reader.
void print_from_handler(std::initializer_list<std::string_view> parts) {
  if (pollfd output{STDERR_FILENO, POLLOUT, 0}; poll(&output, 1, 0) != 1) return;
  std::array<char, 128> line{};
  char* end = line.data();
  for (const std::string_view part : parts) end = std::ranges::copy(part, end).out;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), end - line.data());
}

void handle_stop_signals(void (*handler)(int)) {
  for (const int number : stop_signals) {
    if (number == SIGHUP && keep_ignoring_hang_up()) continue;
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

/// While there is nothing to save.
void exit_at_once(int number) {
  print_from_handler({"stopped by ", signal_name(number), ", with nothing saved\n"});
  _exit(128 + number);
}

void catch_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (caught == 0) {
    caught_at_ms = now_ms;
    caught = number;
    if (number == SIGINT)
      print_from_handler({"\nsaving after this step; Ctrl-C again quits without saving\n"});
  }
  // One Ctrl-C can arrive twice: from the terminal, and from a launcher that passes it on.
  if (number == SIGINT && now_ms - caught_at_ms > 1000) exit_at_once(number);
}

/// For when the main thread cannot be counted on to return.
[[noreturn]] void exit_with_error(const std::string& cause) {
  std::cerr << "error: " + cause + "\n";
  BackgroundOutput::flush(std::chrono::seconds(1));
  std::_Exit(status_failed);
}

/// The main thread gets the same error from its next collective, and then ends the run in good
/// order. But it may be in the middle of a long step.
void exit_after_grace(const std::string& cause) {
  const auto leave = [cause](std::chrono::seconds grace) {
    std::this_thread::sleep_for(grace);
    exit_with_error(cause);
  };
  try {
    std::thread(leave, std::chrono::seconds(2)).detach();
  } catch (const std::system_error&) {
    leave({});
  }
}

Outcome run_rank(Task task, const Options& options, bool has_chosen_workers) {
  const std::jthread watchdog = start_watchdog(options.dist_timeout, exit_with_error);
  const auto group = init_process_group(options, exit_after_grace);
  if (const Device device = group->device(); device != Device::cpu() && !has_chosen_workers) {
    task = with_workers_for_gpu(std::move(task),
                                {.cores = internal::own_cores(),
                                 .gpu_bytes = cuda::device_info(device.index).memory_bytes});
  }
  Trainer trainer(std::move(task), options, *group);
  if (!options.evaluate) handle_stop_signals(catch_signal);
  const Result result = trainer.run(caught);
  if (!result.interrupt) return {};
  const auto [signal, rank] = *result.interrupt;
  return {status_of_signal(signal),
          fmt::format(
              "stopped after step {} by {} on rank {}; to go on, add --save-dir {} --resume auto",
              result.steps, signal_name(signal), rank, shell_word(trainer.options().save_dir))};
}

Outcome run_program(Task task, int argc, char** argv, std::optional<BackgroundOutput>& output) {
  internal::occupy_standard_descriptors();
  undo_openmp_binding();
  FlagSources given;
  std::optional<Options> options = [&] {
    const std::jthread for_config_file =
        start_watchdog(task.defaults.dist_timeout, exit_with_error);
    return parse_options(task, {argv + 1, argv + argc}, given);
  }();
  if (!options) return {};
  // By the user, or by Task::configure.
  const bool has_chosen_workers =
      given.contains("workers") || options->workers != task.defaults.workers;
  std::string identity = describe_identity(given);
  if (options->multiprocessing_distributed && options->device != "cpu") {
    if (const std::optional<Outcome> outcome = launch_per_gpu(*options, argv)) return *outcome;
    if (options->local_rank)
      identity += "; they count machines, and --multiprocessing-distributed gives each GPU a rank";
  }
  task.callbacks.emplace_back(identity_log(std::move(identity)));
  output.emplace(options->dist_timeout);
  return run_rank(std::move(task), *options, has_chosen_workers);
}

/// Like any program, the trainer ends when its output has been read, unless it is asked to stop.
void wait_for_reader(const BackgroundOutput& output, int status) {
  handle_stop_signals([](int number) { caught = number; });
  const auto is_stopped = [&] { return caught != 0 || asks_to_stop(signal_of_status(status)); };
  if (!output.finish(is_stopped)) std::_Exit(status);  // exit() would wait too.
}

}  // namespace

int run(const Task& task, int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // A reader that has gone away is no reason to lose the run.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then gets a message, like a full disk.
  handle_stop_signals(exit_at_once);
  std::optional<BackgroundOutput> output;
  Outcome outcome;
  try {
    outcome = run_program(task, argc, argv, output);
  } catch (const InputError& error) {
    outcome = {status_bad_input, fmt::format("error: {}", error.what())};
  } catch (const std::system_error& error) {
    outcome = {status_failed, fmt::format("error: {}", error.what())};
    if (error.code() == std::errc::resource_unavailable_try_again)
      outcome.cause += "; see the limits on threads and memory, ulimit -u and -v";
  } catch (const std::exception& error) {
    outcome = {status_failed, fmt::format("error: {}", error.what())};
  }
  if (!outcome.cause.empty() && (output || may_print_cause(outcome)))
    std::cerr << outcome.cause + "\n";
  if (output) wait_for_reader(*output, outcome.status);
  return outcome.status;
}

}  // namespace lockstep::train
