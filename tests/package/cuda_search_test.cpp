#include <gmock/gmock.h>

#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

TEST(CudaSearch, AHostCompilerThatNvccRefusesLeavesABuildForTheCpu) {
  const TempFolder folder;
  write_file(folder / "CMakeLists.txt",
             "cmake_minimum_required(VERSION 3.22)\n"
             "project(search CXX)\n"
             "include(${SEARCH})\n"
             "message(\"<${LOCKSTEP_HAS_CUDA}>\")\n");
  const Finished cmake = run({CMAKE_PROGRAM, "-S", folder.path(), "-B", folder / "build", "-G",
                              CMAKE_GENERATOR, std::string("-DCMAKE_CXX_COMPILER=") + COMPILER,
                              std::string("-DSEARCH=") + SOURCE_DIR + "/cmake/Cuda.cmake",
                              std::string("-DCUDAToolkit_ROOT=") + TOOLKIT_BIN_DIR + "/..",
                              "-DLOCKSTEP_CUDA=AUTO", "-DCMAKE_CUDA_HOST_COMPILER=/bin/false"});
  EXPECT_EQ(cmake.status, 0) << cmake.err;
  EXPECT_THAT(cmake.err, ::testing::HasSubstr("(CMAKE_CUDA_HOST_COMPILER)"));
  EXPECT_THAT(cmake.err, ::testing::EndsWith("<OFF>\n"));
}

}  // namespace
}  // namespace lockstep::testing
