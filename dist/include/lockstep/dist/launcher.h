#pragma once

#include <optional>
#include <string>

/// What the program that started this process says of it, in the environment.
namespace lockstep::dist::internal {

/// The names of one launcher's variables. Those that it lacks are empty.
struct Launcher {
  const char* rank;
  const char* world_size;
  const char* local_rank = "";
  const char* local_size = "";
  const char* job = "";
  const char* step = "";  ///< Of the job, if it can have several.
};

/// The innermost, as one may run under another. With none, it is torchrun, whose are all unset.
const Launcher& find_launcher();

/// Nothing if the variable is not set. Throws an InputError if it is no number.
std::optional<int> number_in_variable(const char* name);

/// Whether this is a Slurm job's own script or shell, which has a task's variables without being
/// one. Only srun starts the tasks.
bool is_outside_srun();

/// Whether mpirun or srun says that it has spread the ranks over several machines.
bool spans_machines(int world_size);

/// Whether standard output is a terminal that a person sees, and not one from which mpirun or srun
/// copies lines to a log.
bool has_own_terminal();

}  // namespace lockstep::dist::internal
