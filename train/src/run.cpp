#include "lockstep/train/run.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/train/trainer.h"

#include "launch/launch.h"
#include "launch/signals.h"
#include "loop/workers.h"
#include "options/task_options.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

std::atomic<int> caught = 0;
std::atomic<int64_t> caught_at_ms = 0;

constexpr std::array stop_signals = {SIGINT, SIGTERM, SIGHUP};

/// The only kind of printing that a signal handler may do.
void print_from_handler(std::initializer_list<std::string_view> parts) {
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

Outcome run_rank(Task task, const Options& options, bool has_chosen_workers) {
  const auto group = init_process_group(options, exit_after_grace);
  if (const Device device = group->device(); device != Device::cpu() && !has_chosen_workers) {
    task = with_workers_for_gpu(std::move(task),
                                {.cores = cpu::available_cores() / group->membership().local_size,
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

Outcome run_program(const Task& task, int argc, char** argv) {
  std::set<std::string> given;
  std::optional<Options> options = parse_options(task, {argv + 1, argv + argc}, given);
  if (!options) return {};
  // By the user, or by Task::configure.
  const bool has_chosen_workers =
      given.contains("workers") || options->workers != task.defaults.workers;
  if (options->multiprocessing_distributed && options->device != "cpu") {
    if (const std::optional<Outcome> outcome = launch_per_gpu(*options, argv)) return *outcome;
  }
  return run_rank(task, *options, has_chosen_workers);
}

}  // namespace

int run(const Task& task, int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // A reader that has gone away is no reason to lose the run.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then gets a message, like a full disk.
  handle_stop_signals(exit_at_once);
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
