#include <gmock/gmock.h>

#include "lockstep/tensor/cuda.h"

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(RealLibraries, HaveEachFunctionThatTheBackendCalls) {
  const std::vector<cuda::Component> components = cuda::components();
  ASSERT_EQ(components.size(), 5U);
  for (const auto& [name, version, problem] : components) {
    EXPECT_TRUE(name == "driver" || problem.empty()) << problem;
  }
}

TEST(RealLibraries, AreNotNeededToStart) {
  const std::string linked = run({"ldd", Workspace().command("").front()}).out;
  EXPECT_THAT(linked, HasSubstr("libc.so"));
  for (const char* library : {"libcuda", "libcublas", "libcudnn", "libnccl"}) {
    EXPECT_THAT(linked, Not(HasSubstr(library)));
  }
}

}  // namespace
}  // namespace lockstep::testing
