#include "train/gpu_processes.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

namespace lockstep::train {
namespace {

using namespace std::chrono_literals;

/// Tells a copy which GPU is its own.
constexpr const char* gpu_variable = "LOCKSTEP_GPU_PROCESS";

/// In the first of the variables that is set.
int number_in(std::initializer_list<const char*> variables, int fallback) {
  const auto* found = std::ranges::find_if(
      variables, [](const char* name) { return std::getenv(name) != nullptr; });
  if (found == variables.end()) return fallback;
  const char* variable = *found;
  const char* text = std::getenv(variable);
  int number = 0;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), number);
  if (error != std::errc() || *end != '\0' || number < 0)
    internal::reject("{}: expected a whole number, but got \"{}\"", variable, text);
  return number;
}

pid_t start_copy(char** argv, int gpu) {
  std::string setting = fmt::format("{}={}", gpu_variable, gpu);
  std::vector<char*> variables = {setting.data()};
  for (char** entry = environ; *entry != nullptr; ++entry) variables.push_back(*entry);
  variables.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, argv, variables.data());
  internal::require(error == 0, "cannot start the process for GPU {}: {}", gpu,
                    std::strerror(error));
  return child;
}

}  // namespace

GpuProcesses::GpuProcesses(Config& config, char** argv) {
  if (!config.multiprocessing_distributed) return;
  const int gpus =
      config.device == "cpu" || !cuda::why_unusable().empty() ? 1 : cuda::device_count();
  if (gpus == 1) return;
  if (!config.global_batch_size && config.batch_size % gpus != 0) {
    internal::reject("--batch-size {} does not divide evenly among this machine's {} GPUs",
                     config.batch_size, gpus);
  }
  const int machine =
      config.rank.value_or(number_in({"RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"}, 0));
  const int machines = config.world_size.value_or(
      number_in({"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_NTASKS"}, 1));
  if (machine >= machines || machines > 4096 / gpus)
    internal::reject("there is no machine {} among {} with {} GPUs each", machine, machines, gpus);

  const int gpu = number_in({gpu_variable}, 0);
  config.rank = machine * gpus + gpu;
  config.world_size = machines * gpus;
  config.local_rank = gpu;
  config.batch_size /= gpus;
  config.workers = (config.workers + gpus - 1) / gpus;
  if (gpu > 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return;
  }
  for (int other = 1; other < gpus; ++other) children_.push_back(start_copy(argv, other));
}

GpuProcesses::~GpuProcesses() {
  const auto deadline = std::chrono::steady_clock::now() + 3s;
  for (const pid_t child : children_) {
    while (waitpid(child, nullptr, WNOHANG) == 0) {
      if (std::chrono::steady_clock::now() > deadline) kill(child, SIGKILL);
      std::this_thread::sleep_for(5ms);
    }
  }
}

}  // namespace lockstep::train
