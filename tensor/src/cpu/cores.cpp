#include "lockstep/internal/cores.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <sched.h>
#include <sys/stat.h>

namespace lockstep::internal {
namespace {

namespace fs = std::filesystem;

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// From lines such as "0::/slurm/job_7" in version 2, and "3:cpu,cpuacct:/slurm/job_7" in 1.
fs::path control_group_of(const fs::path& process, bool is_version_2) {
  std::ifstream lines(process / "cgroup");
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "/";
}

void add_quota_of(const fs::path& group, std::vector<CoreLimits::Quota>& quotas) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  struct stat status{};
  if (quota > 0 && period > 0 && stat(group.c_str(), &status) == 0)
    quotas.push_back({fmt::format("{}:{}", status.st_dev, status.st_ino), quota / period});
}

}  // namespace

std::vector<CoreLimits::Quota> cpu_quotas(const fs::path& process) {
  std::vector<CoreLimits::Quota> quotas;
  std::ifstream mounts(process / "mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::string other;
    std::string root;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream fields(line);
    fields >> other >> other >> other >> root >> mount_point;
    while (fields >> other && other != "-") {
    }
    fields >> type >> other >> options;
    if (type != "cgroup2" && !(type == "cgroup" && lists_cpu(options))) continue;

    // A container's mount starts at its own group, and hides those above.
    fs::path group = mount_point;
    add_quota_of(group, quotas);
    for (const fs::path& name :
         control_group_of(process, type == "cgroup2").lexically_relative(root)) {
      if (name == "." || name == "..") break;
      add_quota_of(group /= name, quotas);
    }
  }
  return quotas;
}

CoreLimits own_core_limits() {
  CoreLimits limits{.quotas = cpu_quotas("/proc/self")};
  // One cpu_set_t ends at 1024 cores.
  std::vector<cpu_set_t> allowed(8);
  const size_t bytes = allowed.size() * sizeof(cpu_set_t);
  sched_getaffinity(0, bytes, allowed.data());
  for (size_t core = 0; core < 8 * bytes; ++core) {
    if (CPU_ISSET_S(core, bytes, allowed.data())) limits.affinity.push_back(static_cast<int>(core));
  }
  return limits;
}

int share_of_cores(const CoreLimits& own, const std::vector<CoreLimits>& all) {
  const auto processes_with = [&](const auto& has_it) {
    return static_cast<double>(std::ranges::count_if(all, has_it));
  };
  double share = 0;
  for (const int core : own.affinity) {
    share += 1 / processes_with([&](const CoreLimits& process) {
               return std::ranges::binary_search(process.affinity, core);
             });
  }
  for (const CoreLimits::Quota& quota : own.quotas) {
    const double sharers = processes_with([&](const CoreLimits& process) {
      return std::ranges::count(process.quotas, quota.group, &CoreLimits::Quota::group) > 0;
    });
    share = std::min(share, std::ceil(quota.cores) / sharers);
  }
  constexpr double rounding_error = 1e-6;
  return std::max(1, static_cast<int>(share + rounding_error));
}

}  // namespace lockstep::internal
