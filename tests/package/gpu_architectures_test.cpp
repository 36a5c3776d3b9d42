// Which GPUs a build compiles for, with a made-up nvcc and nvidia-smi.

#include <gmock/gmock.h>

#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

void write_program(const std::filesystem::path& path, const std::string& script) {
  write_file(path, "#!/bin/sh\n" + script + "\n");
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
}

/// CMake's messages, and nvcc's flags in brackets. Without a script there is no nvidia-smi.
std::string choice_with(const std::string& nvidia_smi, bool all_gpus = false) {
  const TempFolder folder;
  write_program(folder / "nvcc", "printf 'sm_%s\\n' 70 75 80 86 89 90");
  if (!nvidia_smi.empty()) write_program(folder / "nvidia-smi", nvidia_smi);
  write_file(folder / "choose.cmake",
             "cmake_minimum_required(VERSION 3.22)\n"
             "include(\"" SOURCE_DIR
             "/cmake/GpuArchitectures.cmake\")\n"
             "lockstep_architecture_flags(nvcc flags)\n"
             "string(REPLACE --generate-code= \"\" flags \"${flags}\")\n"
             "message(\"<${flags}>\")\n");
  const Finished cmake =
      run({CMAKE_PROGRAM, "-DLOCKSTEP_CUDA_ALL_GPUS=" + std::to_string(all_gpus ? 1 : 0), "-P",
           folder / "choose.cmake"},
          {{"PATH", folder.path()}});
  EXPECT_EQ(cmake.status, 0) << cmake.err;
  return cmake.err;
}

constexpr auto ptx_for_any_gpu = "<arch=compute_75,code=compute_75>\n";

TEST(GpuArchitectures, WithoutAWorkingGpuOnlyPtxIsMade) {
  for (const char* nvidia_smi : {"", "echo 'No driver 580.82'; exit 9"}) {
    const std::string messages = choice_with(nvidia_smi);
    EXPECT_THAT(messages, HasSubstr("-DCMAKE_CUDA_ARCHITECTURES=90"));
    EXPECT_THAT(messages, ::testing::EndsWith(ptx_for_any_gpu));
  }
}

TEST(GpuArchitectures, EachKindOfGpuHereIsCompiledForOnce) {
  EXPECT_EQ(choice_with("printf '%s\\n' 8.6 7.5 8.6"),
            "<arch=compute_75,code=[sm_75,compute_75];arch=compute_86,code=[sm_86,compute_86]>\n");
}

TEST(GpuArchitectures, AGpuNewerThanTheCompilerGetsPtx) {
  EXPECT_EQ(choice_with("echo 12.0"), "<arch=compute_80,code=compute_80>\n");
}

TEST(GpuArchitectures, AGpuThatIsTooOldIsNamed) {
  const std::string messages = choice_with("echo 7.0");
  EXPECT_THAT(messages, HasSubstr("has architecture 70"));
  EXPECT_THAT(messages, HasSubstr(ptx_for_any_gpu));
}

TEST(GpuArchitectures, AllGpusAreThoseThatTheCompilerKnows) {
  EXPECT_EQ(choice_with("echo 8.6", true),
            "<arch=compute_75,code=sm_75;arch=compute_80,code=[sm_80,sm_90,compute_80]>\n");
}

}  // namespace
}  // namespace lockstep::testing
