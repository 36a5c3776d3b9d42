#include <chrono>
#include <iterator>
#include <sstream>

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "lockstep/data/sampler.h"
#include "lockstep/nn/layers.h"
#include "lockstep/train/trainer.h"

#include "apps/job.h"
#include "dist/ranks.h"
#include "explain/bottleneck.h"
#include "explain/explanations.h"
#include "explain/time_splitter.h"

namespace lockstep::testing {
namespace {

using dist::Activity;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(Explain, ShowsWhatTheSamplersGiveAndWhatThePaddingRepeats) {
  Workspace workspace(10, 7);
  const Results run = workspace.train(3, "--explain --epochs 1 -b 2 --seed 5 --val-batch-size 2");
  const nlohmann::json sharding = run.details()["sharding"];
  for (int rank = 0; rank < 3; ++rank) {
    const std::vector<int64_t> samples =
        data::DistributedSampler(10, {.rank = rank, .world_size = 3, .seed = 5'000'015}).indices(0);
    EXPECT_THAT(run.out, HasSubstr(fmt::format("rank {} reads 4 samples: {}\n", rank,
                                               fmt::join(samples, " "))));
    EXPECT_EQ(sharding["first_samples"][rank], samples);
    EXPECT_EQ(sharding["rank_of_sample"][samples[0]], rank);
    if (rank == 0) continue;
    EXPECT_THAT(run.out, HasSubstr(fmt::format("sample {} on rank {}", samples[3], rank)));
    EXPECT_EQ(sharding["repeated"][rank - 1], samples[3]);
  }
  EXPECT_THAT(run.out, AllOf(HasSubstr("rank 0 scores 3 "), HasSubstr("rank 2 scores 2 ")));
  EXPECT_THAT(workspace.train(1, "--explain --epochs 1 -b 3 --virtual-ranks 2 --drop-last").out,
              AllOf(HasSubstr("virtual rank 1 reads 3 "), HasSubstr("leaves out the last 4 "),
                    HasSubstr("rank 0 plays 0 1\n")));
}

TEST(Explain, ListsTheBucketsAndTheFirstStepsCollectives) {
  const Results run =
      Workspace().train(2, "--explain --max-steps 2 --sync bucketed --bucket-mb 0.1");
  EXPECT_THAT(run.out, AllOf(HasSubstr("fc3.bias, fc3.weight, fc2.bias, fc2.weight, fc1.bias\n"),
                             HasSubstr("bucket 1: 192000 bytes (187.5 KiB), fc1.weight\n"),
                             ContainsRegex("2 +[0-9.]+ +[0-9.]+  after backward  bucket 1: "
                                           "all_reduce\\(float32\\[48000\\], average\\)")));
  EXPECT_THAT(
      Workspace().train(2, "--explain --max-steps 1 -b 2 -a resnet20 --sync-bn", "train_cifar").out,
      AllOf(ContainsRegex("in forward +all_gather"), ContainsRegex("in backward +all_gather")));
}

TEST(Explain, TheTimesAddUpToTheWallTime) {
  Workspace workspace;
  const auto start = std::chrono::steady_clock::now();
  const Results run = workspace.train(2, "--explain --epochs 2 -b 8 --simulated-mbps 40");
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  double stepping = 0;
  for (const nlohmann::json& line : run.lines_of("metrics.jsonl")) {
    if (line["kind"] != "epoch") continue;
    ASSERT_EQ(line["time"].size(), 2);
    double total = 0;
    for (const double part : line["time"][0]) total += part;
    EXPECT_NEAR(total, line["seconds"], 0.2 * total);
    EXPECT_GT(line["time"][0]["communication"], 0.15) << "six steps of 50 ms on the link";
    EXPECT_GT(line["time"][1]["data"], 0);
    EXPECT_GT(line["time"][1]["compute"], 0);
    EXPECT_LT(line["time"][0]["other"], total / 2);
    stepping += total;
  }
  const std::string sum = run.out.substr(run.out.rfind("Wall time "));
  const double wall = std::stod(sum.substr(10));
  EXPECT_THAT(sum, HasSubstr(fmt::format("{:.3f} in 12 steps of {:.2f} ms", stepping,
                                         stepping * 1e3 / 12)));
  EXPECT_GT(wall, stepping);
  EXPECT_LT(wall, elapsed.count());
}

/// As if no line were broken, nor marked with its rank.
std::string in_one_line(const std::string& text) {
  std::istringstream words(text);
  std::string line;
  for (std::string word; words >> word;) {
    if (word != "[rank" && word != "0]") line += word + " ";
  }
  return line;
}

TEST(Explain, ShowsTheBytesSentAndTheFlagThatSuitsTheLinkAsTheReportDoes) {
  Workspace workspace;
  const Results narrow = workspace.train(2, "--explain --max-steps 3 -b 8 --simulated-mbps 10");
  int64_t bytes = 0;
  const nlohmann::json details = narrow.details();
  for (const nlohmann::json& bucket : details["buckets"]) bytes += bucket["bytes"].get<int64_t>();
  EXPECT_EQ(narrow.summary()["train"]["bytes_sent_per_step"], bytes);
  for (const std::string& text : {narrow.out, read_file(narrow.folder / "report.html")}) {
    EXPECT_THAT(in_one_line(text),
                AllOf(HasSubstr(fmt::format("{} bytes", bytes)), HasSubstr("straggler"),
                      HasSubstr("mostly for the bytes"), HasSubstr("--compress powersgd would")));
  }
  const Results far =
      workspace.train(2, "--explain --max-steps 2 -b 8 --sync naive --simulated-latency-ms 20");
  EXPECT_THAT(in_one_line(far.out),
              AllOf(HasSubstr("mostly for latency"), HasSubstr("--sync overlap would")));
}

TEST(Explain, TheBytesSentAreThoseOfTheStepsAloneAndOutlastAResume) {
  Workspace workspace;
  const auto bytes_of = [](const Results& run) {
    return run.summary()["train"]["bytes_sent_per_step"];
  };
  const Results first = workspace.train(2, "--epochs 1 -b 8 -p 1 --checkpoint-every 1");
  EXPECT_EQ(bytes_of(first), first.details()["buckets"][0]["bytes"]);
  EXPECT_THAT(read_file(first.folder / "report.html"), HasSubstr("Rank 0 sent"));
  EXPECT_EQ(bytes_of(workspace.train(2, "--epochs 1 -b 8 --resume " + first.checkpoint())),
            bytes_of(first));
  EXPECT_EQ(bytes_of(workspace.train(1, "--max-steps 1")), 0);
}

TEST(Explain, AdvisesTheMildestFlagThatIsEnough) {
  // A step computes for a second, and the link carries 100 Mbit/s.
  const auto advice = [](double megabytes, double exposed, const std::string& flags) {
    const train::Task task{.name = "any",
                           .data = [] { return train::Data(); },
                           .model = [] { return nn::Sequential(); },
                           .loss = [] { return Variable(); }};
    std::istringstream words(flags);
    const std::vector<std::string> arguments{std::istream_iterator<std::string>(words), {}};
    return train::advice_on_link({.step_seconds = 1 + exposed,
                                  .bytes = megabytes * 1e6,
                                  .collectives = 5,
                                  .exposed_seconds = exposed,
                                  .speed = {1e-3, 8e-8}},
                                 train::parse_options(task, arguments).value_or(train::Options()));
  };
  EXPECT_THAT(advice(4, 0.01, ""), HasSubstr("no flag"));
  EXPECT_THAT(advice(0.5, 0.3, ""), AllOf(HasSubstr("no flag"), HasSubstr("cores")));
  EXPECT_THAT(advice(4, 0.3, "--sync bucketed"), HasSubstr("--sync overlap"));
  EXPECT_THAT(advice(10, 0.3, ""),
              AllOf(HasSubstr("23% of the time"), HasSubstr("100 Mbit/s"), HasSubstr("bf16")));
  EXPECT_THAT(advice(45, 3.5, ""), HasSubstr("--compress powersgd"));
  EXPECT_THAT(advice(45, 3.5, "--shard-optimizer"), HasSubstr("leave it out"));
  EXPECT_THAT(advice(10, 0.3, "--compress bf16"), HasSubstr("--compress powersgd"));
  EXPECT_THAT(advice(10, 0.3, "--compress powersgd"), HasSubstr("--powersgd-rank"));
  EXPECT_THAT(advice(10, 0.3, "--compress powersgd --powersgd-rank 1"),
              AllOf(HasSubstr("--accumulate"), ::testing::Not(HasSubstr("--powersgd-rank"))));
}

TEST(Explain, TellsWaitingFromCommunicationAndNamesTheStraggler) {
  on_ranks(3, [](dist::ProcessGroup& group) {
    // Rank 1 loads for 3 s longer, and then the all-reduce takes 1 s.
    const double loaded = group.rank() == 1 ? 4 : 1;
    train::TimeSplitter splitter;
    splitter.add({{.activity = Activity::data, .end = loaded},
                  {.activity = Activity::backward, .begin = loaded, .end = loaded + 2},
                  {.activity = Activity::collective, .begin = loaded + 1, .end = 7},
                  {.activity = Activity::wait, .begin = loaded + 2, .end = 7}});
    const std::vector<train::TimeSplit> by_rank = splitter.finish(group, 7.5);
    EXPECT_THAT(by_rank.at(1), ::testing::FieldsAre(4, 2, 1, 0, 0.5));
    EXPECT_THAT(by_rank.at(2), ::testing::FieldsAre(1, 2, 1, 3, 0.5));
    EXPECT_THAT(train::explain_epoch(1, {by_rank}, {}, ""),
                AllOf(HasSubstr("The straggler is rank 1"), HasSubstr("loading")));
    EXPECT_THAT(train::explain_epoch(1, {{by_rank[0], by_rank[2]}}, {}, ""),
                HasSubstr("No straggler"));
  });
}

}  // namespace
}  // namespace lockstep::testing
