// A rank must get out of NCCL wherever it is stuck.

#include <chrono>

#include <gmock/gmock.h>

#include "lockstep/tensor/cuda.h"

#include "dist/ranks.h"
#include "stand_in/control.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using stand_in::Stall;

constexpr int last_blocking_nccl = 22702;
constexpr int first_non_blocking_nccl = 22703;

/// What each of two ranks throws on its way from the start, through a sum, to the end.
std::array<std::string, 2> errors_of_two_ranks(int nccl_version, Stall stall) {
  const stand_in::ScopedSettings scope([&](stand_in::Settings& settings) {
    settings.nccl_version = nccl_version;
    settings.stall = stall;
  });
  EXPECT_EQ(cuda::why_unusable(), "");  // This loads the libraries, which the timeout is not for.
  const std::string url = free_loopback_url();
  std::array<std::string, 2> errors;
  on_threads(2, [&](int rank) {
    dist::InitOptions options{.device = dist::DeviceChoice::cuda, .backend = dist::Backend::nccl};
    options.url = url;
    options.rank = rank;
    options.world_size = 2;
    options.timeout = std::chrono::seconds(2);
    errors.at(rank) = error_from([&] {
      const auto group = dist::init_process_group(options);
      const Tensor number = Tensor::full({}, rank + 1, {.device = group->device()});
      group->all_reduce(number).wait();
      EXPECT_EQ(number.item(), 3);
    });
  });
  return errors;
}

auto timed_out_during(const std::string& operation) {
  return ::testing::Each(::testing::ContainsRegex("timed out after 2 s.* during " + operation));
}

TEST(NcclFaults, AStartThatNeverEndsIsGivenUp) {
  EXPECT_THAT(errors_of_two_ranks(last_blocking_nccl, Stall::start), timed_out_during("the start"));
  EXPECT_THAT(errors_of_two_ranks(first_non_blocking_nccl, Stall::start),
              timed_out_during("the start"));
}

TEST(NcclFaults, ABlockingCallThatCannotConnectIsAborted) {
  EXPECT_THAT(errors_of_two_ranks(last_blocking_nccl, Stall::connect),
              timed_out_during("all_reduce"));
}

TEST(NcclFaults, ANewerVersionDoesNotBlock) {
  EXPECT_THAT(errors_of_two_ranks(first_non_blocking_nccl, Stall::connect),
              ::testing::Each("(nothing was thrown)"));
}

TEST(NcclFaults, AStuckKernelIsAbortedThoughCallsOnEventsHang) {
  EXPECT_THAT(errors_of_two_ranks(first_non_blocking_nccl, Stall::kernel),
              timed_out_during("all_reduce"));
}

TEST(NcclFaults, AnAbortThatNeverReturnsIsLeftBehind) {
  EXPECT_THAT(errors_of_two_ranks(last_blocking_nccl, Stall::abort),
              ::testing::Each("(nothing was thrown)"));
}

}  // namespace
}  // namespace lockstep::testing
