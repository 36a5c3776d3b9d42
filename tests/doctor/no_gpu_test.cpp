// The programs that users get, with any GPU hidden from them.

#include <gmock/gmock.h>

#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Doctor, WithNoGpuGivesTheCauseAndChecksTheCpu) {
  const Finished doctor = run({LOCKSTEP_PROGRAM, "doctor"}, {{"CUDA_VISIBLE_DEVICES", ""}});
  EXPECT_EQ(doctor.status, 0) << doctor.out << doctor.err;
  EXPECT_THAT(doctor.out, ContainsRegex("No GPU: [^\n]*(driver|no CUDA backend)"));
  EXPECT_THAT(doctor.out, ContainsRegex("ok +fp32 +20 groups"));
  EXPECT_THAT(doctor.out, ContainsRegex("ok +Gloo"));
  EXPECT_THAT(doctor.out, Not(HasSubstr("What to do")));
}

TEST(Doctor, FailsWithAdviceIfItsRanksCannotMeet) {
  const TempFolder folder;
  const Finished doctor = run({LOCKSTEP_PROGRAM, "doctor"},
                              {{"CUDA_VISIBLE_DEVICES", ""}, {"TMPDIR", folder / "absent"}});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.last_error_line(), HasSubstr("a check failed: Gloo"));
  EXPECT_THAT(doctor.out, ContainsRegex("What to do\n.*TMPDIR"));
}

// Loading an OpenMP runtime would do that, and every child would inherit it.
TEST(Doctor, ItsLibrariesDoNotPinLaunchedRanksToOneCore) {
  const auto cores_with = [](const std::string& binding) {
    return run({LOCKSTEP_PROGRAM, "launch", "-n", "1", "grep", "Cpus_allowed", "/proc/self/status"},
               {{"OMP_PROC_BIND", binding}})
        .out;
  };
  EXPECT_THAT(cores_with("false"), HasSubstr("Cpus_allowed"));
  EXPECT_EQ(cores_with("true"), cores_with("false"));
}

}  // namespace
}  // namespace lockstep::testing
