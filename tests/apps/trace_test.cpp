#include <set>

#include <gmock/gmock.h>

#include "apps/job.h"
#include "apps/trace_file.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(TraceFlag, OnlyOverlapRunsCollectivesDuringBackward) {
  Workspace workspace(4096, 10);
  const std::string flags = "--trace -b 256 --epochs 1 --bucket-mb 0.1 --sync ";
  for (const auto& [sync, per_step] : {std::pair("naive", 10), {"bucketed", 3}, {"overlap", 3}}) {
    const TraceFile trace(workspace.train(2, flags + sync).folder);
    for (const int rank : {0, 1}) {
      EXPECT_EQ(trace.of(rank, "backward").size(), 8) << sync;
      EXPECT_EQ(trace.of(rank, "collective").size(), 8 * per_step) << sync;
      EXPECT_EQ(trace.collectives_during_backward(rank) > 0, sync == std::string("overlap"))
          << sync;
    }
  }
}

TEST(TraceFlag, CoversAWindowOfStepsAcrossEpochsAndChangesNoBit) {
  Workspace workspace;
  const std::string flags = "--epochs 3 -b 4 --accumulate 2 --virtual-ranks 3 ";
  const Results traced = workspace.train(2, flags + "--trace --trace-steps 6");
  EXPECT_EQ(traced.outcome(), workspace.train(2, flags).outcome());

  const TraceFile trace(traced.folder);
  std::set<std::string> categories;
  std::set<int64_t> steps;
  for (const TraceFile::Event& event : trace.events()) {
    categories.insert(event.category);
    steps.insert(event.step);
  }
  EXPECT_THAT(categories,
              ElementsAre("backward", "collective", "data", "forward", "optimizer", "wait"));
  EXPECT_THAT(steps, ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(trace.of(0, "forward").size() + trace.of(1, "forward").size(), 6 * 3 * 2);
  EXPECT_THAT(trace.of(1, "collective").at(0).name, StartsWith("bucket 0: all_reduce"));
}

TEST(TraceFlag, OnOneRankItHoldsForAll) {
  const Workspace workspace;
  Job job(workspace, {"--max-steps 2 -b 4", "--max-steps 2 -b 4 --trace"});
  EXPECT_EQ(job[0].wait().status, 0);
  EXPECT_EQ(TraceFile(workspace / "run").of(0, "optimizer").size(), 2);
}

TEST(TraceFlag, AlignsAClockThatIsAnHourAhead) {
  const Arguments ahead = {"unshare",      "--user", "--map-root-user", "--fork",
                           "--kill-child", "--time", "--monotonic",     "3600"};
  Arguments probe = ahead;
  probe.emplace_back("true");
  if (run(probe).status != 0) GTEST_SKIP() << "this needs the right to make a time namespace";

  const Workspace workspace;
  const std::string flags = "--trace --max-steps 5 -b 4 --world-size 2 --dist-url file://" +
                            (workspace / "meet").string() + " --rank ";
  Arguments second = workspace.command(flags + "1");
  second.insert(second.begin(), ahead.begin(), ahead.end());
  const Subprocess other(second);
  ASSERT_EQ(run(workspace.command(flags + "0")).status, 0);

  // Neither rank can end a collective before the other has begun it.
  constexpr int64_t slack_us = 50'000;
  const TraceFile trace(workspace / "run");
  for (size_t i = 0; i < 5; ++i) {
    const TraceFile::Event here = trace.of(0, "collective").at(i);
    const TraceFile::Event there = trace.of(1, "collective").at(i);
    EXPECT_LT(here.begin, there.end + slack_us);
    EXPECT_LT(there.begin, here.end + slack_us);
  }
}

TEST(TraceFlag, ASimulatedLinkSlowsEachCollectiveSaysSoAndChangesNoBit) {
  Workspace workspace;
  const std::string flags = "--max-steps 3 -b 8 ";
  const Results slow =
      workspace.train(2, flags + "--trace --simulated-latency-ms 2 --simulated-mbps 100");
  EXPECT_EQ(slow.outcome(), workspace.train(2, flags).outcome());
  const std::string label = "simulated link of 2 ms and 100 Mbit/s";
  EXPECT_THAT(slow.out, HasSubstr(label));
  EXPECT_THAT(read_file(slow.folder / "trace.json"), HasSubstr(label));
  const auto collectives = TraceFile(slow.folder).of(0, "collective");
  ASSERT_EQ(collectives.size(), 3);
  for (const TraceFile::Event& event : collectives)
    EXPECT_GT(event.end - event.begin, 2000 + 61706 * 32 / 100);

  EXPECT_THAT(workspace.train(1, flags + "--simulated-mbps 1").out, HasSubstr("nothing to slow"));
}

TEST(TraceFlag, FlagsThatCouldDoNothingAreRefused) {
  const Workspace workspace;
  EXPECT_THAT(workspace.refusal("--trace-steps 5"), HasSubstr("needs --trace"));
  EXPECT_THAT(workspace.refusal("--trace --trace-steps 201"), HasSubstr("from 1 to 200"));
  EXPECT_THAT(workspace.refusal("--trace --evaluate"), HasSubstr("--evaluate makes none"));
  EXPECT_THAT(workspace.refusal("--simulated-mbps 9 --dist-backend nccl"), HasSubstr("NCCL"));
}

}  // namespace
}  // namespace lockstep::testing
