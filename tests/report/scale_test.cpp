// `lockstep scale`, mostly on made-up traces whose predictions can be worked out by hand.

#include <sstream>

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// In milliseconds.
struct Event {
  std::string category;
  std::string name;
  double begin;
  double end;
  int64_t bytes = 0;
};
using Events = std::vector<Event>;

constexpr int64_t megabyte = 1'024'000;  // It takes 100 ms on the link below.
const std::string slow_link = "--mbps 81.92 --latency-ms 0";

/// A collective of 1 ms that the rank waits for at once.
Events blocking(Events events, const std::string& name, double begin, int64_t bytes = megabyte) {
  events.push_back({"collective", name, begin, begin + 1, bytes});
  events.push_back({"wait", "wait for " + name, begin, begin + 1});
  return events;
}

/// 310 ms of work. The buckets are ready after 150 and 300.
Events overlapped() {
  return blocking({{"forward", "forward", 0, 100},
                   {"backward", "backward", 100, 300},
                   {"collective", "bucket 0: all_reduce()", 150, 151, megabyte},
                   {"wait", "wait for bucket 0: all_reduce()", 300, 300},
                   {"optimizer", "optimizer", 301, 311}},
                  "bucket 1: all_reduce()", 300);
}

Finished scale(const std::filesystem::path& folder, const std::string& flags) {
  Arguments command = {LOCKSTEP_PROGRAM, "scale", folder};
  std::istringstream words(flags);
  for (std::string word; words >> word;) command.push_back(word);
  return run(command);
}

/// The milliseconds of Lockstep, the ring, the tree and the hierarchy.
std::vector<double> row_of(const Finished& finished, int ranks) {
  EXPECT_EQ(finished.status, 0) << finished.err;
  const std::string start = fmt::format("\n{:>11} ", ranks);
  std::istringstream words(finished.out.substr(finished.out.find(start) + start.size()));
  std::vector<double> times(4);
  for (double& time : times) words >> time;
  return times;
}

class ScaleCommand : public ::testing::Test {
 protected:
  /// The first step is ten times slower, as if it warmed up.
  void trace(const std::vector<Events>& by_rank, int steps = 2, const std::string& remark = "") {
    std::vector<std::string> lines;
    for (int step = 1; step <= steps; ++step) {
      const double unit = step == 1 ? 1e4 : 1e3;
      for (size_t rank = 0; rank < by_rank.size(); ++rank) {
        for (const auto& [category, name, begin, end, bytes] : by_rank[rank]) {
          lines.push_back(fmt::format(R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"ts":{},)"
                                      R"("dur":{},"args":{{"step":{},"bytes":{}}}}})",
                                      category, name, rank, 1e7 * step + unit * begin,
                                      unit * (end - begin), step, bytes));
        }
      }
    }
    write_file(folder / "details.json", R"({"app":"train_mnist"})");
    write_file(folder / "trace.json",
               fmt::format(R"({{"otherData":{{"remark":"{}"}},"traceEvents":[{}]}})", remark,
                           fmt::join(lines, ",")));
  }

  std::string refusal(const std::string& flags = slow_link) const {
    const Finished finished = scale(folder, flags);
    EXPECT_EQ(finished.status, 2);
    EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1) << finished.err;
    EXPECT_FALSE(std::filesystem::exists(folder / "scale.html"));
    return finished.err;
  }

  TempFolder root;
  std::filesystem::path folder = root / "<run>";
};

TEST_F(ScaleCommand, HidesABucketUnderBackwardUntilTheLinkFallsBehind) {
  trace({overlapped(), overlapped()});
  const Finished finished = scale(folder, slow_link);
  EXPECT_THAT(row_of(finished, 2), ElementsAre(410, 410, 150 + 2 * 200 + 10, 410));
  EXPECT_THAT(row_of(finished, 8), ElementsAre(510, 510, 150 + 2 * 600 + 10, 510));
  EXPECT_THAT(finished.out, AllOf(HasSubstr("A prediction, not a measurement"),
                                  HasSubstr("310 ms without a link"), Not(HasSubstr("queued"))));
  EXPECT_THAT(read_file(folder / "scale.html"),
              AllOf(HasSubstr("Predicted scaling of "), HasSubstr("&#60;run&#62;"),
                    Not(HasSubstr("<run>")), HasSubstr("<span>hierarchy</span>"),
                    HasSubstr(">512</text>"), HasSubstr("<td>1360</td>"), HasSubstr("assumes")));
}

TEST_F(ScaleCommand, DoesNotReplaceTheRunsReport) {
  trace({overlapped(), overlapped()});
  write_file(folder / "report.html", "the report");
  EXPECT_THAT(refusal(slow_link + " -o " + (folder / "report.html").string()),
              HasSubstr("a run's report"));
  EXPECT_EQ(read_file(folder / "report.html"), "the report");
}

TEST_F(ScaleCommand, ChargesLatencyByRoundsAndOnlyBetweenMachines) {
  const Events step = blocking({{"backward", "backward", 0, 100}}, "all_reduce()", 100);
  trace({step, step, step});
  const std::string far = "--mbps 1e9 --latency-ms 1";
  const Finished spread = scale(folder, far);
  EXPECT_THAT(row_of(spread, 3), ElementsAre(102, 104, 104, 104));
  EXPECT_THAT(row_of(spread, 1024), ElementsAre(116, 100 + 2 * 1023, 120, 100 + 4 * 31));
  const Finished packed = scale(folder, far + " --nproc-per-node 8");
  EXPECT_THAT(row_of(packed, 8), ::testing::Each(100));
  EXPECT_THAT(row_of(packed, 32), ElementsAre(102, 100 + 2 * 31, 104, 104));
}

TEST_F(ScaleCommand, WaitsForTheSlowestRankOfEachCollective) {
  // Each is 50 ms late once. So neither has more than 150 ms of work, and the step takes 200.
  const auto rank = [](double first, double second) {
    return Events{{"forward", "forward", 0, first},
                  {"collective", "all_gather()", first, 101, 4},
                  {"wait", "wait for all_gather()", first, 101},
                  {"backward", "backward", 101, second},
                  {"collective", "all_gather()", second, 202, 4},
                  {"wait", "wait for all_gather()", second, 202}};
  };
  trace({rank(50, 201), rank(100, 151)});
  EXPECT_THAT(row_of(scale(folder, "--mbps 1e9 --latency-ms 5"), 2), ::testing::Each(210));
}

TEST_F(ScaleCommand, CountsAHooksComputingWithinAWaitAsWork) {
  const Events step = {{"backward", "backward", 0, 100},
                       {"wait", "wait for all_reduce()", 100, 131},
                       {"collective", "all_reduce()", 130, 131, megabyte}};
  trace({step, step});
  EXPECT_EQ(row_of(scale(folder, slow_link), 2).front(), 230);
}

TEST_F(ScaleCommand, ShrinksTheOptimisersShardsButNoOtherGatheredRows) {
  for (const auto& [label, link_ms] : {std::pair("optimizer shards: ", 150), {"", 300}}) {
    const Events step =
        blocking({{"optimizer", "optimizer", 0, 100}}, std::string(label) + "all_gather()", 100);
    trace({step, step});
    EXPECT_THAT(row_of(scale(folder, slow_link), 4), ::testing::Each(100 + link_ms));
  }
}

TEST_F(ScaleCommand, WarnsIfASlowLinkInTheTraceHidesWhenABucketWasReady) {
  const Events step = {{"backward", "backward", 0, 300},
                       {"collective", "bucket 0: all_reduce()", 10, 400, megabyte},
                       {"wait", "wait for bucket 0: all_reduce()", 300, 400},
                       {"collective", "bucket 1: all_reduce()", 400, 800, megabyte},
                       {"wait", "wait for bucket 1: all_reduce()", 400, 800}};
  trace({step, step});
  // On four ranks, 310 ms if bucket 1 was ready early, and 450 if it was not.
  EXPECT_THAT(scale(folder, slow_link).out, HasSubstr("up to 31% shorter, since buckets queued"));
  EXPECT_THAT(read_file(folder / "scale.html"), HasSubstr("since buckets queued"));
}

TEST_F(ScaleCommand, RefusesATraceThatItCannotModel) {
  trace({});
  EXPECT_THAT(refusal(), HasSubstr("it has no trace"));
  trace({overlapped()});
  EXPECT_THAT(refusal(), HasSubstr("one rank sends nothing"));
  trace({overlapped(), overlapped()}, 1);
  EXPECT_THAT(refusal(), HasSubstr("only the first step"));
  trace({overlapped(), overlapped()}, 2, "simulated link of 5 ms");
  EXPECT_THAT(refusal(), HasSubstr("without the --simulated flags"));
  for (const auto& [call, cause] :
       {std::pair("broadcast(\\n)", "a step has \"broadcast(\\x0a)\""),
        {"send(float32[1], to rank 1)", "only all-reduces and all-gathers"},
        {"all_reduce()", "differ in their collectives"}}) {
    trace({overlapped(), blocking(overlapped(), call, 311)});
    EXPECT_THAT(refusal(), HasSubstr(cause));
  }
}

TEST_F(ScaleCommand, RefusesALinkThatCannotBeAndAPageOverTheTrace) {
  trace({overlapped(), overlapped()});
  EXPECT_THAT(refusal("--mbps 100"), HasSubstr("--latency-ms"));
  EXPECT_THAT(refusal("--mbps 0 --latency-ms 1"), HasSubstr("--mbps"));
  EXPECT_THAT(refusal("--mbps 1 --latency-ms nan"), HasSubstr("--latency-ms"));
  EXPECT_THAT(refusal(slow_link + " --nproc-per-node 0"), HasSubstr("--nproc-per-node"));
  EXPECT_THAT(refusal(slow_link + " -o " + (folder / "trace.json").string()),
              HasSubstr("one of a run's files"));
}

// On so slow a link the computing is lost in the total, however busy this machine is.
TEST(ScaleOfARealRun, ChargesForTheBytesThatItsRanksSent) {
  Workspace workspace;
  const std::string traced = "--trace --max-steps 2 -b 4 --no-validate ";
  for (const char* flags : {"--sync naive --accumulate 2", "--compress bf16 --bucket-mb 0.1",
                            "--shard-optimizer --compress powersgd"}) {
    const Results run = workspace.train(2, traced + flags);
    const double bytes = run.summary()["train"]["bytes_sent_per_step"];
    const double link_ms = bytes * 8 / 100;
    const Finished finished = scale(run.folder, "--mbps 0.1 --latency-ms 0");
    EXPECT_THAT(row_of(finished, 2).front(),
                AllOf(::testing::Gt(0.99 * link_ms), ::testing::Lt(1.4 * link_ms)))
        << flags;
  }
  const Results virtual_ranks = workspace.train(2, traced + "--virtual-ranks 4");
  EXPECT_THAT(scale(virtual_ranks.folder, slow_link).err, HasSubstr("without --virtual-ranks"));
}

}  // namespace
}  // namespace lockstep::testing
