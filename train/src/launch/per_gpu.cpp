#include <charconv>
#include <cstdlib>
#include <cstring>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

#include "launch/job.h"
#include "launch/launch.h"

namespace lockstep::train {
namespace {

/// Tells a process which GPU is its own.
constexpr const char* gpu_variable = "LOCKSTEP_GPU_PROCESS";

/// In the first of the variables that is set.
int number_in(std::initializer_list<const char*> variables, int fallback) {
  for (const char* variable : variables) {
    const char* text = std::getenv(variable);
    if (text == nullptr) continue;
    int number = 0;
    const auto [end, error] = std::from_chars(text, text + std::strlen(text), number);
    if (error != std::errc() || *end != '\0' || number < 0)
      internal::reject("{}: expected a whole number, but got \"{}\"", variable, text);
    return number;
  }
  return fallback;
}

/// The ranks keep our environment, and so meet wherever --dist-url or MASTER_ADDR says.
Outcome run_rank_per_gpu(int first_rank, int gpus, char** argv) {
  std::vector<std::string> command = {own_program()};
  for (char** argument = argv + 1; *argument != nullptr; ++argument)
    command.emplace_back(*argument);

  occupy_standard_descriptors();
  const SignalQueue signals;
  // The trainer has no --stop-timeout: its ranks may take as long to save as they need.
  Job job(signals, std::chrono::hours(24), LaunchMode::transparent);
  for (int gpu = 0; gpu < gpus; ++gpu) {
    job.start_rank(first_rank + gpu, command, {{gpu_variable, std::to_string(gpu)}});
  }
  Outcome outcome = job.run();
  // To the user the job is one trainer, and that exits with 1 when it loses a rank.
  if (const int signal = signal_of_status(outcome.status); signal > 0 && !asks_to_stop(signal)) {
    return {.status = status_failed, .cause = "error: " + outcome.cause};
  }
  return outcome;
}

}  // namespace

std::optional<Outcome> launch_per_gpu(Options& options, char** argv) {
  const int gpus = cuda::why_unusable().empty() ? cuda::device_count() : 1;
  if (gpus == 1) return std::nullopt;
  if (!options.global_batch_size && options.batch_size % gpus != 0) {
    internal::reject("--batch-size {} does not divide evenly among this machine's {} GPUs",
                     options.batch_size, gpus);
  }
  const int64_t node =
      options.rank.value_or(number_in({"RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"}, 0));
  const int64_t nodes = options.world_size.value_or(
      number_in({"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_NTASKS"}, 1));
  if (node >= nodes || nodes > 4096 / gpus)
    internal::reject("there is no machine {} among {} with {} GPUs each", node, nodes, gpus);

  const int gpu = number_in({gpu_variable}, -1);
  if (gpu < 0) return run_rank_per_gpu(static_cast<int>(node * gpus), gpus, argv);
  options.rank = node * gpus + gpu;
  options.world_size = nodes * gpus;
  options.local_rank = gpu;
  if (!options.global_batch_size) options.batch_size /= gpus;
  options.workers = (options.workers + gpus - 1) / gpus;
  return std::nullopt;
}

}  // namespace lockstep::train
