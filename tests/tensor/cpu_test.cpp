#include "lockstep/tensor/cpu.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <string>

#include <gmock/gmock.h>
#include <sched.h>

#include "support/errors.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// The settings hold for a whole process and cannot be undone, so each test runs in a new one.
void in_a_new_process(const std::function<void()>& test) {
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto run = [&] {
    unsetenv("OMP_NUM_THREADS");
    unsetenv("LOCKSTEP_CPU_ISA");
    test();
    const auto& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::_Exit(result.Failed() ? EXIT_FAILURE : EXIT_SUCCESS);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(EXIT_SUCCESS), "");
}

TEST(Cores, FollowTheAffinityMask) {
  in_a_new_process([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(cpu::available_cores(), 1);
  });
}

TEST(Threads, AreThisProcessShareOfTheCores) {
  in_a_new_process([] {
    EXPECT_EQ(cpu::threads(), cpu::available_cores());
    cpu::share_cores_with(2);
    EXPECT_EQ(cpu::threads(), std::max(cpu::available_cores() / 2, 1));
    cpu::share_cores_with(100'000);
    EXPECT_EQ(cpu::threads(), 1);
  });
}

TEST(Threads, ComeFromTheSetterThenTheEnvironment) {
  in_a_new_process([] {
    setenv("OMP_NUM_THREADS", "7", 1);
    cpu::share_cores_with(2);
    EXPECT_EQ(cpu::threads(), 7);
    cpu::set_threads(5);
    cpu::share_cores_with(3);
    EXPECT_EQ(cpu::threads(), 5);
  });
}

TEST(Threads, MustBeAtLeastOne) {
  const int before = cpu::threads();
  EXPECT_THAT(testing::error_from([] { cpu::set_threads(-3); }), HasSubstr("-3"));
  EXPECT_THROW(cpu::set_threads(0), Error);
  EXPECT_THROW(cpu::share_cores_with(0), Error);
  EXPECT_EQ(cpu::threads(), before);
}

TEST(InstructionSets, AreListedBestFirstAndTheBestIsUsed) {
  in_a_new_process([] {
    const std::vector<std::string> supported = cpu::supported_instruction_sets();
#ifdef __aarch64__
    const std::vector<std::string> all{"neon", "portable"};
    EXPECT_EQ(supported, all);
#else
    const std::vector<std::string> all{"avx512", "avx2", "portable"};
    EXPECT_EQ(supported, std::vector(all.end() - std::ssize(supported), all.end()));
#endif
    EXPECT_EQ(cpu::instruction_set(), supported.at(0));
  });
}

TEST(InstructionSets, ComeFromTheSetterThenTheEnvironment) {
  in_a_new_process([] {
    setenv("LOCKSTEP_CPU_ISA", "portable", 1);
    EXPECT_EQ(cpu::instruction_set(), "portable");
    for (const std::string& name : cpu::supported_instruction_sets()) {
      cpu::set_instruction_set(name);
      EXPECT_EQ(cpu::instruction_set(), name);
    }
  });
}

TEST(InstructionSets, AnUnknownOneIsRefusedWithTheChoices) {
  in_a_new_process([] {
    const auto explains = AllOf(HasSubstr("mmx"), HasSubstr("portable"));
    setenv("LOCKSTEP_CPU_ISA", "mmx", 1);
    EXPECT_THAT(testing::error_from<InputError>([] { cpu::instruction_set(); }), explains);
    unsetenv("LOCKSTEP_CPU_ISA");
    EXPECT_THAT(testing::error_from([] { cpu::set_instruction_set("mmx"); }), explains);
  });
}

}  // namespace
}  // namespace lockstep
