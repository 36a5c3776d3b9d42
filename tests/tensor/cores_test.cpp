#include "lockstep/internal/cores.h"

#include <numeric>

#include <gmock/gmock.h>

#include "support/temp_folder.h"

namespace lockstep {
namespace {

using internal::CoreLimits;
using internal::share_of_cores;
using ::testing::ElementsAre;
using testing::write_file;

CoreLimits on_cores(int first, int count, const std::vector<CoreLimits::Quota>& quotas = {}) {
  CoreLimits limits{std::vector<int>(count), quotas};
  std::iota(limits.affinity.begin(), limits.affinity.end(), first);
  return limits;
}

int share_of_first(const std::vector<CoreLimits>& all) {
  return share_of_cores(all.front(), all);
}

TEST(ShareOfCores, DividesOnlyWhatOthersHaveToo) {
  EXPECT_EQ(share_of_first({on_cores(0, 8), on_cores(8, 8)}), 8);
  EXPECT_EQ(share_of_first({on_cores(0, 8), on_cores(0, 8), on_cores(8, 8), on_cores(8, 8)}), 4);
  EXPECT_EQ(share_of_first({on_cores(0, 8), on_cores(4, 8)}), 6);
  for (int ranks = 1; ranks <= 100; ++ranks)
    EXPECT_EQ(share_of_first(std::vector(ranks, on_cores(0, 96))), std::max(1, 96 / ranks));
}

TEST(ShareOfCores, DividesEachQuotaAmongTheRanksUnderIt) {
  EXPECT_EQ(share_of_first({on_cores(0, 64, {{"a", 4}}), on_cores(0, 64, {{"b", 4}})}), 4);
  EXPECT_EQ(share_of_first({on_cores(0, 64, {{"a", 4}}), on_cores(0, 64, {{"a", 4}})}), 2);
  EXPECT_EQ(share_of_first(
                {on_cores(0, 64, {{"pod", 6}, {"a", 4}}), on_cores(0, 64, {{"pod", 6}, {"b", 4}})}),
            3);
  EXPECT_EQ(share_of_first({on_cores(0, 64, {{"a", 2.5}})}), 3);
}

std::vector<double> quotas_in(const testing::TempFolder& system, const std::string& groups,
                              const std::string& root, const std::string& type) {
  write_file(system / "cgroup", groups);
  write_file(system / "mountinfo", "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n31 20 0:27 " + root + " " +
                                       (system / "fs").string() + " rw shared:9 - " + type + "\n");
  std::vector<double> cores;
  for (const CoreLimits::Quota& quota : internal::cpu_quotas(system.path()))
    cores.push_back(quota.cores);
  return cores;
}

TEST(CpuQuotas, IncludeThoseOfParentGroups) {
  const testing::TempFolder system;
  write_file(system / "fs/job/cpu.max", "300000 100000\n");
  write_file(system / "fs/job/step/cpu.max", "max 100000\n");
  write_file(system / "fs/job/step/task/cpu.max", "250000 50000\n");
  write_file(system / "fs/other/cpu.max", "100000 100000\n");
  EXPECT_THAT(quotas_in(system, "0::/job/step/task\n", "/", "cgroup2 cgroup2 rw"),
              ElementsAre(3, 5));
}

TEST(CpuQuotas, AreFoundInAContainerOfVersion1) {
  const testing::TempFolder system;
  for (const auto& [group, quota] : {std::pair("fs", "150000"), {"fs/inner", "-1"}}) {
    write_file(system / group / "cpu.cfs_quota_us", quota);
    write_file(system / group / "cpu.cfs_period_us", "100000");
  }
  const std::string groups = "5:cpuset:/\n3:cpu,cpuacct:/docker/a/inner\n0::/\n";
  EXPECT_THAT(quotas_in(system, groups, "/docker/a", "cgroup cgroup rw,cpu,cpuacct"),
              ElementsAre(1.5));
  EXPECT_THAT(quotas_in(system, groups, "/docker/a", "cgroup cgroup rw,cpuset"), ElementsAre());
}

}  // namespace
}  // namespace lockstep
