// `lockstep doctor` and scripts/gpu-check, on sound and on faulty stand-ins for a GPU.

#include <gmock/gmock.h>

#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

Finished doctor_with(const Environment& machine) {
  return run({LOCKSTEP_PROGRAM, "doctor"}, machine);
}

Finished doctor_on_one_gpu_with(const std::string& variable, const std::string& value) {
  return run({LOCKSTEP_PROGRAM, "doctor", "--skip-collectives"},
             {{"STAND_IN_GPUS", "1"}, {variable, value}});
}

TEST(Doctor, ChecksEachKindOfGpuInThePrecisionsThatItHas) {
  const Finished doctor = doctor_with({{"STAND_IN_GPUS", "3"}, {"STAND_IN_ARCH", "900,750"}});
  EXPECT_EQ(doctor.status, 0) << doctor.err;
  EXPECT_THAT(doctor.out, ContainsRegex("cuDNN +9\\..*"
                                        "GPU 0.*ok +fp32.*ok +tf32.*ok +bf16.*ok +fp16.*"
                                        "GPU 1.*ok +fp32.*bf16 +needs.*ok +fp16.*"
                                        "GPU 2[^\n]*\n +of the same kind.*"
                                        "ok +Gloo.*ok +Gloo.*ok +NCCL[^\n]*3 ranks"));
}

TEST(Doctor, BlamesAWrongProductOnCublas) {
  const Finished doctor = doctor_on_one_gpu_with("STAND_IN_WRONG", "gemm");
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.last_error_line(), ContainsRegex("4 checks failed.*matmul on cuda:0"));
  EXPECT_THAT(doctor.out, HasSubstr("cuBLAS fails"));
  EXPECT_THAT(doctor.out, Not(HasSubstr("Collectives")));
}

TEST(Doctor, BlamesAWrongConvolutionOnCudnn) {
  const Finished doctor = doctor_on_one_gpu_with("STAND_IN_WRONG", "convolution");
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.last_error_line(), ContainsRegex("12 checks failed.*conv2d on cuda:0"));
  EXPECT_THAT(doctor.out, HasSubstr("cuDNN fails"));
  EXPECT_THAT(doctor.out, Not(HasSubstr("cuBLAS fails")));
}

TEST(Doctor, DoesNotPassNan) {
  const Finished doctor = run(
      {LOCKSTEP_PROGRAM, "doctor", "--skip-collectives"},
      {{"STAND_IN_GPUS", "1"}, {"STAND_IN_SKIP_ARITHMETIC", "1"}, {"LOCKSTEP_CUDA_CACHE", "0"}});
  EXPECT_THAT(doctor.last_error_line(), HasSubstr("16 checks failed"));
  EXPECT_THAT(doctor.out, ContainsRegex("FAILED[^\n]*off by -?nan"));
}

TEST(Doctor, BlamesAWrongCollectiveOnNccl) {
  const Finished doctor = doctor_with(
      {{"STAND_IN_GPUS", "2"}, {"STAND_IN_ARCH", "750"}, {"STAND_IN_WRONG", "collective"}});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.last_error_line(), ContainsRegex("a check failed: NCCL.*elements wrong"));
  EXPECT_THAT(doctor.out, HasSubstr("--dist-backend gloo"));
}

TEST(Doctor, FailsWithoutALibraryThatTheGpusNeed) {
  const Finished doctor = doctor_with({{"STAND_IN_MISSING", "libcudnn.so.9"}});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.last_error_line(), HasSubstr("libcudnn.so.9"));
  EXPECT_THAT(doctor.out, HasSubstr("Install cuDNN"));
}

TEST(Doctor, OnlyWarnsThatOneGpuHasNoNccl) {
  const Finished doctor = doctor_on_one_gpu_with("STAND_IN_MISSING", "libnccl.so.2");
  EXPECT_EQ(doctor.status, 0);
  EXPECT_THAT(doctor.out, ContainsRegex("warning +NCCL"));
}

TEST(Doctor, SaysThatThereIsNoDriver) {
  const Finished doctor = doctor_with({{"STAND_IN_GPUS", "no-driver"}});
  EXPECT_EQ(doctor.status, 0);
  EXPECT_THAT(doctor.out, HasSubstr("No GPU: no NVIDIA driver is installed"));
}

class GpuCheck : public ::testing::Test {
 protected:
  /// With one of the `gpu` tests, and without PyTorch.
  Finished check_stand_in(Environment machine, const std::string& minutes = "8") {
    machine.insert({{"GTEST_FILTER", "Unary.Abs"}, {"LOCKSTEP_TORCH_PYTHON", "false"}});
    return run({GPU_CHECK, "--build", BUILD_DIR, "--stand-in", "--minutes", minutes, "--report",
                folder / "report.md"},
               machine);
  }

  /// Returns a PATH on which compute-sanitizer is this shell script.
  std::string path_with_sanitizer(const std::string& script) {
    write_file(folder / "bin/compute-sanitizer", "#!/bin/sh\n" + script + "\n");
    fs::permissions(folder / "bin/compute-sanitizer", fs::perms::owner_all);
    const char* path = std::getenv("PATH");
    return (folder / "bin").string() + ":" + (path ? path : "/usr/bin:/bin");
  }

  std::string report() const { return read_file(folder / "report.md"); }

  TempFolder folder;
};

TEST_F(GpuCheck, RunsEveryStepAndSaysThatItWasTheStandIn) {
  const Finished check = check_stand_in(
      {{"STAND_IN_GPUS", "1"}, {"PATH", path_with_sanitizer("echo cache=$LOCKSTEP_CUDA_CACHE")}});
  ASSERT_EQ(check.status, 0) << report();
  EXPECT_THAT(report(), HasSubstr("host stand-in, not a GPU"));
  EXPECT_THAT(report(), HasSubstr("cache=0"));
  EXPECT_THAT(report(), ContainsRegex("ok +NCCL[^\n]*posing as two hosts"));
  for (const std::string row : {"doctor", "gpu tests", "fp32", "tf32", "bf16", "fp16", "same bits",
                                "Gloo", "NCCL", "Lockstep", "memcheck", "racecheck"}) {
    EXPECT_THAT(report(), ContainsRegex(row + "[^|\n]*\\| passed"));
  }
  EXPECT_THAT(report(), ContainsRegex("PyTorch[^|\n]*\\| skipped"));
}

TEST_F(GpuCheck, ReportsEachStepThatFails) {
  const Finished check =
      check_stand_in({{"STAND_IN_MISSING", "libcublas.so.13"},
                      {"PATH", path_with_sanitizer("echo Invalid __global__ write; exit 1")}});
  EXPECT_EQ(check.status, 1);
  EXPECT_THAT(check.last_error_line(), HasSubstr("the first being doctor"));
  EXPECT_THAT(report(), ContainsRegex("fp32[^|\n]*\\| FAILED[^\n]*libcublas"));
  EXPECT_THAT(report(), ContainsRegex("memcheck[^|\n]*\\| FAILED[^\n]*Invalid __global__ write"));
}

TEST_F(GpuCheck, StopsWhatOutlastsItsTime) {
  EXPECT_EQ(check_stand_in({}, "0.001").status, 1);
  EXPECT_THAT(report(), ContainsRegex("doctor \\| FAILED[^\n]*out of time"));
}

TEST_F(GpuCheck, PackedAndMovedItSaysThatThereIsNoGpu) {
  const Finished packing = run({GPU_CHECK, "--build", BUILD_DIR, "--pack", folder / "packed"});
  ASSERT_EQ(packing.status, 0) << packing.err;
  fs::rename(folder / "packed", folder / "else where");
  uintmax_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder / "else where")) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  EXPECT_LT(bytes, 60'000'000U);

  const Finished check = run({folder / "else where/gpu-check", "--report", folder / "report.md"},
                             {{"CUDA_VISIBLE_DEVICES", ""}});
  EXPECT_EQ(check.status, 2);
  EXPECT_THAT(check.last_error_line(), ContainsRegex("there is no GPU to check: .*driver"));
  EXPECT_THAT(report(), ContainsRegex("ok +Gloo"));
}

}  // namespace
}  // namespace lockstep::testing
