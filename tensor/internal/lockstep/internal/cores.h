#pragma once

#include <filesystem>
#include <string>
#include <vector>

/// How the processes of one machine divide its cores.
namespace lockstep::internal {

/// The cores that a process may use.
struct CoreLimits {
  /// A control group's limit on the processes in it and below it.
  struct Quota {
    std::string group;  ///< The same in all containers that see the group.
    double cores;
  };

  std::vector<int> affinity{};  ///< Rising.
  std::vector<Quota> quotas{};
};

CoreLimits own_core_limits();

/// Of a process's control group and all above it, version 1 or 2. `process` is its folder in /proc.
std::vector<CoreLimits::Quota> cpu_quotas(const std::filesystem::path& process);

/// Each core and each quota is divided among those of `all` that have it. `all` includes `own`.
int share_of_cores(const CoreLimits& own, const std::vector<CoreLimits>& all);

/// This process's share: all its available cores, unless one has been set.
int own_cores();
void set_own_cores(int count);

}  // namespace lockstep::internal
