#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lockstep/dist/process_group.h"

namespace lockstep::dist {

enum class DeviceChoice {
  cpu,
  cuda,
  automatic,  ///< A GPU if one can be used.
};

struct InitOptions {
  /// By default these come from the variables of `lockstep launch` or torchrun (RANK, WORLD_SIZE,
  /// LOCAL_RANK), of mpirun, or of srun. With none of them, the process is a group of one.
  std::optional<int> rank{};
  std::optional<int> world_size{};
  /// If nothing gives it, it is the rank's position among those on its machine.
  std::optional<int> local_rank{};
  /// Where the ranks meet: tcp://HOST:PORT, where rank 0 listens; file://PATH, which all can
  /// reach; or env://, for MASTER_ADDR and MASTER_PORT, by default 127.0.0.1 and 29500.
  std::string url = "env://";
  /// Bounds the rendezvous, and then each operation. It does not run while a rank is downloading.
  std::chrono::duration<double> timeout = std::chrono::minutes(10);
  /// Told now and then whom the rendezvous waits for, and later, on a thread of the group's, who
  /// holds the group up. By default, standard error is. It must not throw.
  std::function<void(const std::string&)> on_waiting{};
  /// All ranks must end on the same kind. ProcessGroup::device() gives the result.
  DeviceChoice device = DeviceChoice::cpu;
  /// By default the local rank, which starts again from 0 if there are fewer GPUs than ranks.
  std::optional<int> gpu{};
  /// By default NCCL if each rank has a GPU of its own, and else Gloo.
  std::optional<Backend> backend{};
  /// A secret that all ranks must know to be let in. By default LOCKSTEP_TOKEN, and else none.
  std::string token{};
  /// Told once, on a thread of the group's, why the group has failed, as soon as that is known.
  /// Calls on the group throw the same, but a rank may be computing and make none for a long time.
  /// It must return soon, not throw, and leave the group alone.
  std::function<void(const std::string&)> on_failure{};
};

/// Waits for all ranks, which may start in any order, and connects them. A group of one
/// opens no socket. A larger one makes the process ignore SIGPIPE, so that a lost peer is an error.
/// It raises a low limit on open files, and opens /dev/null in place of a closed standard stream.
std::unique_ptr<ProcessGroup> init_process_group(const InitOptions& options = {});

}  // namespace lockstep::dist
