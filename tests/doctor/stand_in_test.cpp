// `lockstep doctor` and scripts/gpu-check, on sound and on faulty stand-ins for a GPU.

#include <random>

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
  const Finished doctor = run({LOCKSTEP_PROGRAM, "doctor", "--skip-operations"},
                              {{"STAND_IN_GPUS", "2"}, {"STAND_IN_WRONG", "collective"}});
  EXPECT_THAT(doctor.out, Not(HasSubstr("groups of operations")));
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
  const Finished doctor =
      run({LOCKSTEP_PROGRAM, "doctor", "--skip-operations", "--skip-collectives"},
          {{"STAND_IN_GPUS", "1"}, {"STAND_IN_MISSING", "libnccl.so.2"}});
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
  Finished check(const fs::path& build, Environment machine, std::vector<std::string> flags = {}) {
    machine.insert({{"GTEST_FILTER", "Unary.Abs"}, {"LOCKSTEP_TORCH_PYTHON", "false"}});
    flags.insert(flags.begin(),
                 {GPU_CHECK, "--build", build, "--stand-in", "--report", folder / "report.md"});
    return run(flags, machine);
  }

  fs::path write_script(const fs::path& name, const std::string& script) {
    write_file(folder / name, "#!/bin/sh\n" + script + "\n");
    fs::permissions(folder / name, fs::perms::owner_all);
    return folder / name;
  }

  /// Returns a PATH on which `tool` is this shell script.
  std::string path_with(const std::string& tool, const std::string& script) {
    const char* path = std::getenv("PATH");
    return write_script("bin/" + tool, script).parent_path().string() + ":" +
           (path ? path : "/usr/bin:/bin");
  }

  /// A build folder in which each program is this shell script.
  fs::path build_of(const std::string& script) {
    for (const std::string program : {"apps/lockstep", "apps/train_cifar", "cuda_host_tests"})
      write_script("build/tests/cuda/" + program, script);
    return folder / "build";
  }

  /// A build folder for sm_90 in which each program is a copy of the shell, padded with noise.
  fs::path build_of_shells(size_t noise_bytes) {
    std::string noise(noise_bytes, 0);
    std::ranges::generate(noise, std::independent_bits_engine<std::mt19937, 7, uint16_t>());
    write_file(folder / "noise", noise);
    for (const std::string program :
         {"apps/lockstep", "apps/train_cifar", "tests/cuda/gpu_tests"}) {
      const Finished copy = run({"objcopy", "--add-section=.noise=" + (folder / "noise").string(),
                                 "/bin/sh", write_script("build/" + program, "")});
      EXPECT_EQ(copy.status, 0) << copy.err;
    }
    write_file(folder / "build/CMakeCache.txt", "CMAKE_CUDA_ARCHITECTURES:STRING=90\n");
    return folder / "build";
  }

  /// A build folder with one H100, whose `lockstep bench` makes 3000 images/s, and whose trainer
  /// runs this script, with its folder in $run, and gets 80% right.
  fs::path build_with_trainer(const std::string& script) {
    const std::string take_paths = R"(
      for word; do case $word in --save-dir=*|--output=*) run=${word#*=};; esac; done
    )";
    fs::path build = build_of(take_paths + "hash=1\n" + script + R"(
      mkdir $run
      echo '{"weights_sha256": '$hash', "validation": {"correct_top1": 8, "samples": 10}}' >$run/summary.json)");
    write_script("build/tests/cuda/apps/lockstep", take_paths + R"(
      echo 'GPU 0: Stand-in sm_90, compute capability 9.0, 8192 MiB'
      [ $1 = doctor ] || echo '{"results": [{"figures": {"images_per_second": 3000}}]}' >$run)");
    return build;
  }

  /// A PyTorch that makes 1000 images/s eagerly, and runs this script if it is to compile.
  Environment pytorch_that_compiles(const std::string& script) {
    return {{"LOCKSTEP_TORCH_PYTHON", write_script("python", R"(
      speed=1000
      case "$*" in -c*) exit;; *--compile=reduce-overhead*) )" + script +
                                                                 R"(;; esac
      while read -r seconds; do echo "answer: $speed"; done)")}};
  }

  /// Returns the pack's gpu-check.
  fs::path pack(const fs::path& build) {
    const Finished packing = run({GPU_CHECK, "--build", build, "--pack", folder / "packed"});
    EXPECT_EQ(packing.status, 0) << packing.err;
    fs::rename(folder / "packed", folder / "else where");
    return folder / "else where/gpu-check";
  }

  std::string report() const { return read_file(folder / "report.md"); }

  TempFolder folder;
};

TEST_F(GpuCheck, RunsEveryStepAndSaysThatItWasTheStandIn) {
  const std::string path = path_with("compute-sanitizer", "echo cache=$LOCKSTEP_CUDA_CACHE");
  ASSERT_EQ(check(BUILD_DIR, {{"STAND_IN_GPUS", "1"}, {"PATH", path}}).status, 0) << report();
  EXPECT_THAT(report(), HasSubstr("host stand-in, not a GPU"));
  EXPECT_THAT(report(), HasSubstr("cache=0"));
  EXPECT_THAT(report(), ContainsRegex("ok +NCCL[^\n]*posing as two hosts"));
  for (const std::string row : {"doctor", "gpu tests", "Gloo", "NCCL", "CUDA graphs", "Lockstep",
                                "Lockstep --no-cuda-graph", "memcheck", "racecheck"}) {
    EXPECT_THAT(report(), ContainsRegex(row + "[^|\n]*\\| passed"));
  }
  for (const std::string precision : {"fp32", "tf32", "bf16", "fp16"}) {
    EXPECT_THAT(report(), HasSubstr("training in " + precision + " | passed"));
    EXPECT_THAT(report(), HasSubstr("the same bits again in " + precision + " | passed"));
  }
  EXPECT_THAT(report(), ContainsRegex("PyTorch[^|\n]*\\| skipped"));
}

TEST_F(GpuCheck, ReportsEachStepThatFails) {
  const Finished checked =
      check(BUILD_DIR,
            {{"STAND_IN_MISSING", "libcudnn.so.9"},
             {"PATH", path_with("compute-sanitizer", "echo Invalid __global__ write; exit 1")}});
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.last_error_line(), HasSubstr("the first being doctor"));
  EXPECT_THAT(report(), ContainsRegex("fp32[^|\n]*\\| FAILED[^\n]*libcudnn"));
  EXPECT_THAT(report(), ContainsRegex("memcheck[^|\n]*\\| FAILED[^\n]*Invalid __global__ write"));
}

TEST_F(GpuCheck, RunsOnlyTheNamedSteps) {
  const Environment t4 = {{"STAND_IN_ARCH", "750"}, {"PATH", path_with("compute-sanitizer", "")}};
  ASSERT_EQ(check(BUILD_DIR, t4, {"--only", "sanitizer", "--only", "tests"}).status, 0) << report();
  EXPECT_THAT(report(), ContainsRegex("gpu tests \\| passed.*racecheck[^|\n]*\\| passed"));
  EXPECT_THAT(report(),
              HasSubstr("left out: doctor, precisions, two-ranks, graphs, accuracy, speed."));
  EXPECT_THAT(report(), Not(ContainsRegex("groups of operations|Gloo|training in|speed of")));

  const Finished refused = check(BUILD_DIR, {}, {"--only", "sped"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.last_error_line(), ContainsRegex("sped.*doctor.*two-ranks.*sanitizer"));
}

TEST_F(GpuCheck, FailsIfAGraphIsGivenUpOrChangesTheBits) {
  for (const auto& [script, cause] : std::map<std::string, std::string>{
           {"echo 'warning: no CUDA graph, as its capture failed' >&2", "its capture failed"},
           {"echo 'note: steps run eagerly, not as a CUDA graph'", "steps run eagerly"},
           {"echo 'note: step 6 runs eagerly, unlike the CUDA graph'", "step 6 runs eagerly"},
           {"", "it tried no CUDA graph"},
           {"echo 'note: steps are replayed as a CUDA graph'; hash=$#",
            "the weights differ from those of --no-cuda-graph"}}) {
    EXPECT_EQ(check(build_with_trainer(script), {}, {"--only", "graphs"}).status, 1) << script;
    EXPECT_THAT(report(), ContainsRegex("CUDA graphs in bf16 \\| FAILED[^\n]*" + cause));
  }
}

TEST_F(GpuCheck, SetsTheSpeedAgainstTheFasterPyTorch) {
  const fs::path build = build_with_trainer("");
  EXPECT_EQ(check(build, pytorch_that_compiles("speed=2000"), {"--only", "speed"}).status, 0);
  EXPECT_THAT(report(), HasSubstr("ratio | passed | 1.50 times PyTorch's best, which is PyTorch "
                                  "compiled with CUDA graphs"));
  EXPECT_THAT(report(), HasSubstr("eager | passed | 1000 images/s (1000 to 1000 in 3 windows)"));
  check(build, pytorch_that_compiles("speed=500"), {"--only", "speed"});
  EXPECT_THAT(report(), HasSubstr("3.00 times PyTorch's best, which is PyTorch eager"));
}

TEST_F(GpuCheck, ClaimsNoBestIfCompilingFailsOrOutlastsItsTime) {
  for (const auto& [script, cause] : std::map<std::string, std::string>{
           {"echo 'no Triton'; exit 1", "no Triton"}, {"sleep 100", "out of time"}}) {
    const Finished checked = check(build_with_trainer(""), pytorch_that_compiles(script),
                                   {"--only", "speed", "--minutes", "0.1"});
    EXPECT_EQ(checked.status, 0) << report();
    EXPECT_THAT(report(), HasSubstr("with CUDA graphs | warning | " + cause));
    EXPECT_THAT(report(), HasSubstr("warning | 3.00 times PyTorch eager; the best is unknown"));
  }
}

TEST_F(GpuCheck, FailsIfPyTorchLearnsClearlyBetter) {
  const auto status_against = [&](const std::string& top1) {
    const fs::path python = write_script("python", "echo 'top-1: " + top1 + "'");
    return check(build_with_trainer(""), {{"LOCKSTEP_TORCH_PYTHON", python}},
                 {"--only", "accuracy", "--cifar10", folder / "."})
        .status;
  };
  EXPECT_EQ(status_against("0.81"), 0);
  EXPECT_THAT(report(), HasSubstr("difference | passed | -1.00 points"));
  EXPECT_EQ(status_against("0.84"), 1);
  EXPECT_THAT(report(), HasSubstr("FAILED | Lockstep is 4.00 points behind PyTorch"));
  EXPECT_THAT(check(BUILD_DIR, {}, {"--only", "accuracy"}).err, HasSubstr("need each other"));
}

TEST_F(GpuCheck, StopsWhatOutlastsItsTime) {
  EXPECT_EQ(check(build_of("sleep 100"), {}, {"--minutes", "0.005"}).status, 1);
  EXPECT_THAT(report(), ContainsRegex("doctor \\| FAILED[^\n]*out of time"));
}

TEST_F(GpuCheck, GivesTheDoctorTheTimeForThreeTrialsThatHang) {
  check(build_of(""), {}, {"--minutes", "7"});
  EXPECT_THAT(report(), ContainsRegex("doctor, [0-9.]+ s of 2[0-9][0-9]\n"));
}

TEST_F(GpuCheck, TakesAMissingCublasFromTheWheels) {
  const fs::path build = build_of("echo libcublas.so.99 is in $LD_LIBRARY_PATH");
  write_file(folder / "nvidia/cublas/lib/libcublas.so.99", "");
  const fs::path python = write_script("python", "echo " + (folder / "nvidia").string());
  check(build, {{"LOCKSTEP_TORCH_PYTHON", python}});
  EXPECT_THAT(report(), ContainsRegex("is in [^\n]*nvidia/cublas/lib"));
}

TEST_F(GpuCheck, SaysWhyItFoundNoWheels) {
  const fs::path build = build_of("echo libcublas.so.99");
  check(build, {{"LOCKSTEP_TORCH_PYTHON", write_script("python", "exec sleep 100")}},
        {"--minutes", "0.01"});
  EXPECT_THAT(report(), ContainsRegex("no libcublas.so.99[^\n]*python gave no answer"));
}

TEST_F(GpuCheck, PackedAndMovedItRunsItsProgramsAndSaysThatThereIsNoGpu) {
  const fs::path packed = pack(BUILD_DIR);
  uintmax_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(packed.parent_path())) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  EXPECT_LT(bytes, 40'000'000U);

  const Finished checked =
      run({packed, "--report", folder / "report.md"}, {{"CUDA_VISIBLE_DEVICES", ""}});
  EXPECT_EQ(checked.status, 2);
  EXPECT_THAT(checked.last_error_line(), ContainsRegex("there is no GPU to check: .*driver"));
  EXPECT_THAT(report(), ContainsRegex("ok +Gloo"));

  const Finished launched =
      run({packed, "--run", "lockstep", "launch", "-n", "2", "--", "train_imagenet", "--help"});
  EXPECT_EQ(launched.status, 0) << launched.err;
  EXPECT_THAT(launched.out, HasSubstr("--image-size"));
}

TEST_F(GpuCheck, APackedProgramGetsTheSignalsAndGivesTheStatus) {
  const fs::path packed = pack(build_of_shells(0));
  fs::create_directory(folder / "tmp");
  const std::string script =
      "trap 'exit 7' USR1; test -x $(command -v gpu_tests) && echo ready; "
      "while sleep 0.01; do :; done";
  Subprocess program({packed, "--run", "train_cifar", "-c", script}, {{"TMPDIR", folder / "tmp"}});
  const auto soon = [](const auto& condition) {
    for (int tries = 0; tries < 3000 && !condition(); ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return condition();
  };
  ASSERT_TRUE(soon([&] { return program.out() == "ready\n"; })) << program.err();
  EXPECT_FALSE(fs::is_empty(folder / "tmp"));
  program.signal(SIGUSR1);
  EXPECT_EQ(program.wait().status, 7);
  EXPECT_TRUE(soon([&] { return fs::is_empty(folder / "tmp"); }));

  const Finished unknown = run({packed, "--run", "train_nothing"});
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.last_error_line(), HasSubstr("lockstep, train_cifar, gpu_tests"));
}

TEST_F(GpuCheck, APackSaysThatItIsForAnotherGeneration) {
  const fs::path packed = pack(build_of_shells(0));
  const auto misfit = ContainsRegex("built for sm_90.*cannot run.*--architecture 75");
  // That shell takes the doctor's name for a script's.
  write_script("doctor", "echo 'GPU 0: Tesla T4, compute capability 7.5, 15360 MiB'");
  const Finished checked = run({"env", "-C", folder / ".", packed, "--report", "report.md"});
  EXPECT_EQ(checked.status, 2);
  EXPECT_THAT(checked.last_error_line(), misfit);
  const Environment t4 = {{"PATH", path_with("nvidia-smi", "echo 7.5")}};
  EXPECT_THAT(run({packed, "--run", "true"}, t4).err, misfit);
}

TEST_F(GpuCheck, RefusesToPackTooMuch) {
  const Finished packing =
      run({GPU_CHECK, "--build", build_of_shells(16'000'000), "--pack", folder / "packed"});
  EXPECT_EQ(packing.status, 2);
  EXPECT_THAT(packing.last_error_line(), HasSubstr("must stay under 40 MB, but this one takes 4"));
  EXPECT_TRUE(fs::is_empty(folder / "packed"));
}

}  // namespace
}  // namespace lockstep::testing
