#include "lockstep/dist/launcher.h"

#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"

#include "rendezvous/settings.h"

namespace lockstep::dist::internal {

using lockstep::internal::environment_variable;

namespace {

// clang-format off
constexpr Launcher torchrun{"RANK", "WORLD_SIZE", "LOCAL_RANK", "", "TORCHELASTIC_RUN_ID"};
constexpr Launcher open_mpi{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE"};
constexpr Launcher mvapich{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"};
constexpr Launcher mpich{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};
// mpiexec -pmi-port tells only of this machine, so the ranks of any other are refused.
constexpr Launcher mpich_by_port{"PMI_ID", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"};
constexpr Launcher slurm{"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "", "SLURM_JOB_ID", "SLURM_STEP_ID"};
// clang-format on

bool is_set(const char* name) {
  return !environment_variable(name).empty();
}

/// Slurm's own steps, such as the shell of salloc, have numbers near 2^32.
bool is_in_step_of_srun() {
  return parse_integer(environment_variable(slurm.step)).value_or(-1) >= 0;
}

}  // namespace

const Launcher& find_launcher() {
  for (const Launcher* launcher :
       {&torchrun, &open_mpi, &mvapich, &mpich, &mpich_by_port, &slurm}) {
    // srun --mpi=pmi2 sets PMI_RANK too, and its own variables tell more.
    if (launcher == &mpich && is_in_step_of_srun() && !is_set(mpich.local_rank)) continue;
    if (is_set(launcher->rank) || is_set(launcher->world_size)) return *launcher;
  }
  return torchrun;
}

std::optional<int> number_in_variable(const char* name) {
  const std::string text = environment_variable(name);
  const std::optional<int> value = parse_integer(text);
  if (!value && !text.empty())
    lockstep::internal::reject("the variable {} must be a whole number, but is \"{}\"", name, text);
  return value;
}

bool is_outside_srun() {
  return &find_launcher() == &slurm && is_set(slurm.job) && !is_in_step_of_srun();
}

bool spans_machines(int world_size) {
  const auto number = [](const char* name) { return parse_integer(environment_variable(name)); };
  const Launcher& launcher = find_launcher();
  if (&launcher == &slurm) return world_size > 1 && number("SLURM_STEP_NUM_NODES") > 1;
  return number(launcher.local_size).value_or(world_size) < world_size;
}

bool has_own_terminal() {
  const bool is_under_mpirun =
      is_set(open_mpi.rank) || is_set(mvapich.rank) || is_set(mpich.local_rank);
  const bool is_under_srun = is_in_step_of_srun() && !is_set("SLURM_PTY_PORT");
  return isatty(STDOUT_FILENO) != 0 && !is_under_mpirun && !is_under_srun;
}

}  // namespace lockstep::dist::internal
