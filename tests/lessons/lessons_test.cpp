// Runs each lesson, and reads from its output the claim that it teaches.

#include <algorithm>
#include <functional>
#include <set>

#include <gmock/gmock.h>

#include "lessons/output.h"
#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;

template <typename Value>
size_t count_distinct(const std::vector<Value>& values) {
  return std::set(values.begin(), values.end()).size();
}

/// The values of dw and db on both ranks' lines with this label.
std::vector<std::vector<double>> gradients(const LessonOutput& section, const std::string& label) {
  std::vector<std::vector<double>> by_rank;
  for (const std::string& line : section.all_after(label)) {
    by_rank.push_back(numbers_in(line.substr(0, line.find("loss"))));
  }
  return by_rank;
}

TEST(Lessons, TheMeanOfEqualShardsIsTheBigBatchsGradient) {
  const LessonOutput output = run_lesson("01_gradients");
  const std::vector<double> whole = numbers_in(output.after("backward()"));
  EXPECT_THAT(whole, ElementsAre(-60, -11));
  EXPECT_EQ(numbers_in(output.after("calculus")), whole);

  const LessonOutput even = output.section("Two ranks, with 4 and 4");
  EXPECT_EQ(count_distinct(gradients(even, "alone")), 2);
  EXPECT_THAT(gradients(even, "mean"), ElementsAre(whole, whole));
  EXPECT_THAT(gradients(even, "DDP"), ElementsAre(whole, whole));

  const LessonOutput uneven = output.section("Two ranks, with 6 and 2");
  EXPECT_NE(gradients(uneven, "mean").at(0), whole);
  EXPECT_THAT(gradients(uneven, "DDP"), ElementsAre(whole, whole));
}

TEST(Lessons, OnlyASamplerThatKnowsRankAndEpochDividesAndReshuffles) {
  const LessonOutput output = run_lesson("02_sharding");
  const LessonOutput unsharded = output.section("3 ranks, no sharding");
  EXPECT_EQ(numbers_in(unsharded.after("sample:")), std::vector<double>(10, 3));
  EXPECT_EQ(unsharded.after("weights"), output.section("One process").after("weights"));

  // Padding to twelve repeats two of the ten.
  const std::vector<double> reads = numbers_in(output.section("3 ranks, a shard").after("sample:"));
  EXPECT_EQ(std::ranges::count(reads, 1), 8);
  EXPECT_EQ(std::ranges::count(reads, 2), 2);

  const auto orders = [&](const std::string& heading) {
    auto rows = output.table(heading);
    for (auto& row : rows) row.erase(row.begin(), row.begin() + 2);
    return rows;
  };
  EXPECT_THAT(orders("is not told the epoch"), SizeIs(3));
  EXPECT_EQ(count_distinct(orders("is not told the epoch")), 1);
  EXPECT_EQ(count_distinct(orders("if it is")), 3);
}

TEST(Lessons, TheRingSendsUnderTwoTensorsAndAgreesWithTheEngineUpToRounding) {
  const LessonOutput output = run_lesson("03_ring");
  EXPECT_THAT(output.table("round").back(), ElementsAre("4", "111", "222", "333", "|", "111", "222",
                                                        "333", "|", "111", "222", "333"));

  const auto rows = output.table("a rank sends");
  ASSERT_THAT(rows, SizeIs(4));
  for (const auto& row : rows) {
    const int ranks = std::stoi(row.at(0));
    EXPECT_EQ(std::stoi(row.at(1)), 480'000 * 2 * (ranks - 1) / ranks);
    // Two terms have only one order.
    EXPECT_EQ(std::stoi(row.at(4)) == 0, ranks == 2);
    EXPECT_LT(std::stod(row.at(5)), 2e-6);
  }
}

struct Way {
  double all_reduces;
  double waiting;
  double hidden;
  std::string gradients;
};

Way way_named(const LessonOutput& output, const std::string& name) {
  const std::string line = output.after(name);
  const size_t hash = line.rfind(' ');
  const std::vector<double> numbers = numbers_in(line.substr(0, hash));
  return {numbers.at(0), numbers.at(2), numbers.at(4), line.substr(hash)};
}

TEST(Lessons, BucketsSaveLatencyAndHooksHideTheLinkUnderBackward) {
  const LessonOutput output = run_lesson("04_overlap", "( +[0-9]+){4}  [0-9a-f]{8}$");
  const std::string gradients = way_named(output, "one by one").gradients;
  for (const auto& names : {std::array{"by hand: one by one", "by hand: buckets", "by hand: hooks"},
                            {"engine: naive", "engine: bucketed", "engine: overlap"}}) {
    SCOPED_TRACE(output.text);
    const Way naive = way_named(output, names[0]);
    const Way bucketed = way_named(output, names[1]);
    const Way overlap = way_named(output, names[2]);
    EXPECT_THAT((std::array{naive.gradients, bucketed.gradients, overlap.gradients}),
                Each(gradients));
    EXPECT_THAT((std::array{naive.all_reduces, bucketed.all_reduces, overlap.all_reduces}),
                ElementsAre(16, 4, 4));

    // Twelve fewer all-reduces save 24 ms of simulated time, and twelve chances of a real delay.
    EXPECT_LT(bucketed.waiting, naive.waiting);
    EXPECT_LT(overlap.waiting, naive.waiting);

    // What overlap gains is within a busy machine's noise, but the order of events is not.
    EXPECT_EQ(naive.hidden, 0);
    EXPECT_EQ(bucketed.hidden, 0);
    EXPECT_GT(overlap.hidden, 0);
  }
}

TEST(Lessons, ThreeWaysToValidateGiveThreeWrongAnswers) {
  const LessonOutput output = run_lesson("05_validation");
  const auto accuracy = [&](const std::string& heading) {
    return std::stod(output.section(heading).after("accuracy"));
  };
  const std::string exact = "Each sample once, with a sum and a count";
  EXPECT_EQ(accuracy("One process"), 60);
  EXPECT_EQ(accuracy(exact), 60);
  EXPECT_EQ(output.section(exact).after("dist::validate: "), "3 of 5");
  EXPECT_EQ(count_distinct(std::vector{accuracy(exact), accuracy("Padding"), accuracy("Dropping"),
                                       accuracy("Each sample once, but")}),
            4);
  EXPECT_THAT(output.section("Padding").after("refuses"), HasSubstr("sample 0 was scored twice"));
}

TEST(Lessons, OnlySyncBatchNormComputesWhatOneProcessDoes) {
  const LessonOutput output = run_lesson("06_batch_norm");
  const auto outputs = [](const LessonOutput& section) {
    std::string joined;
    for (const std::string& part : section.all_after("outputs")) joined += part;
    return numbers_in(joined);
  };
  const LessonOutput alone = output.section("One process");
  const LessonOutput per_rank = output.section("Two ranks, batch norm per rank");
  const LessonOutput shared = output.section("Two ranks, SyncBN");

  EXPECT_THAT(outputs(alone), SizeIs(8));
  EXPECT_EQ(outputs(shared), outputs(alone));
  EXPECT_EQ(shared.after("loss"), alone.after("loss"));
  EXPECT_EQ(shared.all_after("sent").size(), per_rank.all_after("sent").size() + 2);

  // Dark and bright look alike, and the gradient points the other way.
  EXPECT_EQ(per_rank.all_after("outputs").at(0), per_rank.all_after("outputs").at(1));
  EXPECT_LT(std::stod(per_rank.after("weight")) * std::stod(alone.after("weight")), 0);
}

TEST(Lessons, RanksOutOfStepAreToldWhereAndTheCuredOnesFinish) {
  const LessonOutput output = run_lesson("07_hangs");
  for (const auto& [fault, call_of_rank_1] :
       {std::pair("Uneven batches", "barrier()"),
        {"A skipped collective", "all_reduce(float32[130], average)"}}) {
    const LessonOutput section = output.section(fault);
    EXPECT_NE(section.after("rank 0 calls"), section.after("rank 1 calls"));
    EXPECT_THAT((std::array{section.after("rank 0: "), section.after("rank 1: ")}),
                Each(AllOf(HasSubstr("differs: rank 0 called all_reduce("),
                           EndsWith(std::string("rank 1 called ") + call_of_rank_1))));
  }
  const LessonOutput cured = output.section("Both cured");
  EXPECT_EQ(cured.after("rank 0 calls"), cured.after("rank 1 calls"));
  EXPECT_THAT(cured.all_after(": "), ElementsAre("finished", "finished"));
}

TEST(Lessons, MoreRanksChangeTheBitsUnlessTheyAreVirtual) {
  const LessonOutput output = run_lesson("08_same_bits", "[0-9a-f]{8}  [-+.e0-9]+$");
  EXPECT_NE(output.after("(a + b) + c ="), output.after("a + (b + c) ="));

  std::vector<std::string> hashes;
  for (const auto& row : output.section("50 steps").table("ranks  shards")) {
    hashes.push_back(row.at(2));
    EXPECT_LT(std::stod(row.at(3)), 1e-4) << "it is more than rounding";
  }
  EXPECT_THAT(hashes, ElementsAre("abe9853f", "accd567c", "22903d5c", "2830ac7f"))
      << "as on the page";
  ASSERT_EQ(count_distinct(hashes), 4);

  const auto same = [&](const char* ranks) { return ElementsAre(ranks, "4", hashes.back(), "0"); };
  EXPECT_THAT(output.section("The same").table("ranks  shards"),
              ElementsAre(same("1"), same("2"), same("3"), same("4")));
}

TEST(Lessons, NoSyncGivesTheBigBatchsGradientForOneAllReduce) {
  const LessonOutput output = run_lesson("09_accumulation");
  // The count of all-reduces, and then each rank's last dw.
  const auto outcome = [&](const std::string& heading) {
    const LessonOutput section = output.section(heading);
    std::vector<double> numbers = numbers_in(section.after("all-reduces:"));
    for (const std::string& row : section.all_after("dw"))
      numbers.push_back(numbers_in(row.substr(0, row.find("new"))).back());
    return numbers;
  };
  EXPECT_THAT(outcome("One batch"), ElementsAre(1, -60, -60));
  EXPECT_THAT(outcome("Four micro-batches"), ElementsAre(4, -60, -60));
  EXPECT_THAT(outcome("The first three"), ElementsAre(1, -60, -60));
  EXPECT_THAT(outcome("Mistake: all four"), ElementsAre(0, -20, -100));
  EXPECT_EQ(count_distinct(output.section("Mistake: all four").all_after("new w")), 2);
  EXPECT_THAT(outcome("Mistake: the losses"), ElementsAre(1, 4 * -60, 4 * -60));
}

TEST(Lessons, ShardingDividesTheStateAddsHalfTheBytesAndChangesNoBit) {
  const LessonOutput output = run_lesson("10_sharded_optimizer");
  std::vector<double> left = numbers_in(output.after("in all"));
  for (int rank = 0; rank < 4; ++rank) {
    const auto shard = numbers_in(output.section("How many").after("rank " + std::to_string(rank)));
    std::ranges::transform(left, shard, left.begin(), std::minus());
  }
  EXPECT_THAT(left, ElementsAre(0, 0, 0, 0)) << "the shards make up the model";

  const auto rows = output.table("sent per step");
  ASSERT_THAT(rows, SizeIs(6));
  for (size_t i = 0; i < rows.size(); i += 2) {
    const auto& plain = rows[i];
    const auto& sharded = rows[i + 1];
    EXPECT_NEAR(std::stod(plain.at(4)), 2 * std::stod(plain.at(2)), 1);
    EXPECT_NEAR(std::stod(sharded.at(4)), std::stod(plain.at(4)) / std::stod(plain.at(0)), 1);
    EXPECT_NEAR(std::stod(sharded.at(5)) / std::stod(plain.at(5)), 1.5, 0.01);
    EXPECT_EQ(sharded.at(6), plain.at(6));
  }
}

TEST(Lessons, CompressionSendsLessAndOnlyErrorFeedbackDeliversTheRest) {
  const LessonOutput output = run_lesson("11_compression").section("Two ranks");
  // The kB of a step, and the percentages after 1, 30 and 300 steps.
  const std::vector<double> exact = numbers_in(output.after("float32"));
  const std::vector<double> rounded = numbers_in(output.after("bfloat16"));
  const std::vector<double> forgetful = numbers_in(output.after("no feedback"));
  const std::vector<double> fed_back = numbers_in(output.after("PowerSGD "));

  EXPECT_EQ(exact.at(3), 0);
  EXPECT_NEAR(rounded.at(0), exact.at(0) / 2, 0.1);
  EXPECT_THAT(rounded.at(3), AllOf(::testing::Gt(0), ::testing::Lt(100.0 / 256)));
  EXPECT_NEAR(fed_back.at(0), exact.at(0) / 16, 0.1);
  EXPECT_EQ(forgetful.at(1), fed_back.at(1)) << "the first step has no error to add";
  EXPECT_GT(forgetful.at(3), 0.9 * forgetful.at(1));
  EXPECT_NEAR(fed_back.at(2) / fed_back.at(3), 10, 1);
}

TEST(Lessons, ARingPaysLatencyATreePaysBytesAndAFixedBatchStopsScaling) {
  // The rows of four numbers end with a measured time.
  const LessonOutput output = run_lesson("12_scale", "^( +[0-9]+){4}$");
  const auto timed = output.table("predicted  measured");
  ASSERT_EQ(timed.size(), 3);
  for (int levels = 1; const auto& row : timed) {
    EXPECT_EQ(row.at(1), row.at(0)) << "the sum of a one from each rank";
    EXPECT_EQ(std::stoi(row.at(2)), 2 * levels++ * (1 + 8));
    EXPECT_GE(std::stoi(row.at(3)), std::stoi(row.at(2)));
  }

  const auto on_most_ranks = [&](const std::string& bytes) {
    return numbers_in(output.section("Predicted ms for " + bytes + " bytes").after("1024 "));
  };
  const std::vector<double> small = on_most_ranks("1000");
  const std::vector<double> large = on_most_ranks("10000000");
  enum : uint8_t { ring, tree, hierarchy, engine };
  EXPECT_GT(small.at(ring), 100 * small.at(tree));
  EXPECT_LE(small.at(engine), small.at(tree));
  EXPECT_GT(large.at(tree), 5 * large.at(hierarchy));
  EXPECT_LT(large.at(engine), large.at(hierarchy));

  const auto speed_ups = output.table("samples in all");
  EXPECT_GT(std::stod(speed_ups.at(3).at(1)), 10 * std::stod(speed_ups.at(2).at(1)));
  EXPECT_LT(std::stod(speed_ups.at(3).at(2)), 1.1 * std::stod(speed_ups.at(2).at(2)));
}

TEST(LessonProgram, HelpNamesItsPageAndRunsNothing) {
  const Finished finished = run({program_of("03_ring"), "--help"});
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.out, EndsWith("docs/lessons/03_ring.md.\n"));
}

TEST(LessonProgram, RefusesAnyOtherArgument) {
  const Finished finished = run({program_of("03_ring"), "--help", "-n\n4"});
  EXPECT_EQ(finished.status, 2);
  EXPECT_EQ(finished.out, "");
  EXPECT_EQ(finished.err, "error: a lesson takes no argument but --help, and got \"-n\\x0a4\"\n");
}

TEST(LessonProgram, EndsWithOneLineIfTheRanksCannotMeet) {
  const TempFolder folder;
  for (const auto& [variable, value] :
       Environment{{"TMPDIR", folder / "missing"}, {"GLOO_SOCKET_IFNAME", "missing"}}) {
    const Finished finished = run({program_of("01_gradients")}, {{variable, value}});
    EXPECT_EQ(finished.status, 1);
    EXPECT_THAT(finished.err, ::testing::MatchesRegex("error: [^\n]*missing[^\n]*\n"));
  }
}

}  // namespace
}  // namespace lockstep::testing
