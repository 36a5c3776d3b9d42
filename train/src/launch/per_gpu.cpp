#include "lockstep/dist/launcher.h"
#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

#include "launch/job.h"
#include "launch/launch.h"

namespace lockstep::train {
namespace {

/// Tells a process which GPU is its own.
constexpr const char* gpu_variable = "LOCKSTEP_GPU_PROCESS";

/// The ranks keep our environment, and so meet wherever --dist-url or MASTER_ADDR says.
Outcome run_rank_per_gpu(int first_rank, int gpus, char** argv) {
  std::vector<std::string> command = {own_program()};
  for (char** argument = argv + 1; *argument != nullptr; ++argument)
    command.emplace_back(*argument);

  internal::allow_open_files(descriptors_per_rank * gpus);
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
  using dist::internal::number_in_variable;
  const dist::internal::Launcher& names = dist::internal::find_launcher();
  const bool is_alone = dist::internal::is_outside_srun() && !options.rank;
  const int64_t node = options.rank ? *options.rank : number_in_variable(names.rank).value_or(0);
  const int64_t nodes =
      options.world_size.value_or(is_alone ? 1 : number_in_variable(names.world_size).value_or(1));
  if (node < 0 || node >= nodes || nodes > 4096 / gpus)
    internal::reject("there is no machine {} among {} with {} GPUs each", node, nodes, gpus);

  const int gpu = number_in_variable(gpu_variable).value_or(-1);
  if (gpu < 0) return run_rank_per_gpu(static_cast<int>(node * gpus), gpus, argv);
  options.rank = node * gpus + gpu;
  options.world_size = nodes * gpus;
  options.local_rank = gpu;
  if (!options.global_batch_size) options.batch_size /= gpus;
  options.workers = (options.workers + gpus - 1) / gpus;
  return std::nullopt;
}

}  // namespace lockstep::train
