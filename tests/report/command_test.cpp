#include <fmt/format.h>
#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class ReportCommand : public ::testing::Test {
 protected:
  ReportCommand() {
    for (const char* name : {"runs/a", "runs/b"}) {
      write_file(root / name / "summary.json", R"({"weights_sha256":"abc"})");
    }
  }

  /// `lockstep report`, started in `folder`.
  Finished report_in(const std::string& folder, const Arguments& arguments) const {
    Arguments command = {"env", "-C", root / folder, LOCKSTEP_PROGRAM, "report"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return run(command);
  }

  std::string refusal_in(const std::string& folder, const Arguments& arguments) const {
    const Finished finished = report_in(folder, arguments);
    EXPECT_EQ(finished.status, 2);
    return finished.last_error_line();
  }

  TempFolder root;
};

TEST_F(ReportCommand, WritesWhereItSays) {
  EXPECT_EQ(report_in(".", {"runs/a"}).out, "the report is in runs/a/report.html\n");
  EXPECT_THAT(read_file(root / "runs/a/report.html"), HasSubstr("<h1>runs/a</h1>"));
  EXPECT_EQ(report_in(".", {"runs/a", "runs/b"}).out, "the report is in report.html\n");
  EXPECT_THAT(read_file(root / "report.html"), HasSubstr("2 runs compared"));
  EXPECT_EQ(report_in("runs/b", {".", "--output", "../b.html"}).status, 0);
  EXPECT_THAT(read_file(root / "runs/b.html"), HasSubstr("<h1>b</h1>"));
}

TEST_F(ReportCommand, ReplacesNothingOfARun) {
  write_file(root / "runs/a/report.html", "its own");
  EXPECT_THAT(refusal_in("runs/a", {".", "../b"}), HasSubstr("with -o"));
  EXPECT_EQ(read_file(root / "runs/a/report.html"), "its own");
  EXPECT_THAT(refusal_in("runs", {"a", "-o", "b/summary.json"}), HasSubstr("a run's files"));
  EXPECT_THAT(read_file(root / "runs/b/summary.json"), HasSubstr("weights_sha256"));
}

TEST_F(ReportCommand, NamesWhatIsWrongWithAPath) {
  EXPECT_THAT(refusal_in(".", {"runs"}), AllOf(HasSubstr("holds runs"), HasSubstr("runs/b")));
  EXPECT_THAT(refusal_in(".", {"."}), HasSubstr("is not a run"));
  EXPECT_THAT(refusal_in(".", {"absent"}), HasSubstr("absent: No such file"));
  EXPECT_THAT(refusal_in(".", {"runs/a/summary.json"}), HasSubstr("Not a directory"));
  EXPECT_THAT(refusal_in("runs", {"-o", "a", "b"}), HasSubstr("it is a folder"));
  EXPECT_THAT(refusal_in("runs", {"a", "-o", "absent/a.html"}), HasSubstr("No such file"));
  EXPECT_FALSE(fs::exists(root / "runs/report.html"));
}

TEST_F(ReportCommand, TakesMoreRunsThanThereAreColours) {
  Arguments arguments = {"--csv", "study.csv"};
  for (int run = 0; run < 30; ++run) {
    arguments.push_back(fmt::format("runs/{}", run));
    write_file(root / arguments.back() / "summary.json",
               fmt::format(R"({{"weights_sha256":"a","config":{{"seed":{},"lr":{}}},)"
                           R"("validation":{{"samples":100,"correct_top1":{}}}}})",
                           run % 3, run / 3, run));
  }
  write_file(root / "runs/29/summary.json", "{");
  const Finished finished = report_in(".", arguments);
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.out, HasSubstr("29 runs in 10 groups"));
  EXPECT_THAT(finished.last_error_line(), AllOf(HasSubstr("warning"), HasSubstr("runs/29")));
  EXPECT_THAT(read_file(root / "report.html"), HasSubstr("<h1>A study of 29 runs in 10 groups"));
  EXPECT_THAT(read_file(root / "study.csv"), HasSubstr("\n10,3,0,0,1,1,"));
  EXPECT_THAT(refusal_in(".", {"runs/0", "runs/29"}), HasSubstr("is damaged"));
}

TEST_F(ReportCommand, ReplacesNoFileWithItsTableButAnEarlierOne) {
  write_file(root / "labels.csv", "mine");
  const auto refusal = [&](const char* csv) { return refusal_in(".", {"runs/a", "--csv", csv}); };
  EXPECT_THAT(refusal("labels.csv"), HasSubstr("not a table from lockstep report"));
  EXPECT_THAT(refusal("runs/b/summary.json"), HasSubstr("a run's files"));
  EXPECT_THAT(refusal("runs/b/metrics.jsonl"), HasSubstr("must end in .csv"));
  EXPECT_THAT(refusal("runs/b"), HasSubstr("it is a folder"));
  EXPECT_THAT(refusal("runs/a/./report.html"), HasSubstr("the page goes there"));
  EXPECT_THAT(refusal("absent/a.csv"), HasSubstr("No such file"));
  EXPECT_EQ(read_file(root / "labels.csv"), "mine");
  EXPECT_FALSE(fs::exists(root / "runs/a/report.html"));

  for (int time = 0; time < 2; ++time)
    EXPECT_EQ(report_in(".", {"runs/a", "--csv", "runs/a/a.csv"}).status, 0);
  EXPECT_THAT(read_file(root / "runs/a/a.csv"), HasSubstr("top1_mean,top1_std"));
}

TEST_F(ReportCommand, SumsUpRealSeedsOnAnyLayout) {
  Workspace workspace;
  const std::string flags = "--epochs 2 -b 8 --virtual-ranks 2 ";
  const Results first = workspace.train(2, flags + "--seed 1 -p 2 --sync naive");
  const Results second = workspace.train(1, flags + "--seed 2 -p 3 --threads 1");
  const auto top1 = [](const Results& run) {
    return run.summary()["validation"]["correct_top1"].get<int>();
  };
  const Finished finished = report_in(".", {first.folder, second.folder, "--csv", "study.csv"});
  EXPECT_THAT(finished.out, HasSubstr("2 runs in 1 group"));
  // Of 50 samples, so the sum of two counts is their mean in per cent.
  EXPECT_THAT(read_file(root / "study.csv"),
              HasSubstr(fmt::format("\n1,2,0,{},", top1(first) + top1(second))));
  EXPECT_THAT(read_file(root / "report.html"),
              AllOf(HasSubstr("class=\"band\""), HasSubstr("The weights differ")));
}

TEST_F(ReportCommand, ShowsAndComparesRealRuns) {
  Workspace workspace;
  const std::string flags = "--epochs 2 -b 8 -p 2 --trace --explain ";
  const Results two = workspace.train(2, flags + "--simulated-latency-ms 1");
  const Results one = workspace.train(1, flags + "--virtual-ranks 2");

  ASSERT_EQ(report_in(".", {two.folder, "-o", "two.html"}).status, 0);
  const std::string page = read_file(root / "two.html");
  const nlohmann::json summary = two.summary();
  for (const std::string& part :
       Arguments{summary["weights_sha256"], "lockstep launch -n 2 -- train_mnist",
                 fmt::format("{} of 50", summary["validation"]["correct_top1"].get<int>()),
                 "<h3>Learning rate", "id=\"timeline\"", "bucket 0: all_reduce",
                 "id=\"time-split\"", "simulated link of 1 ms", "fc3.bias",
                 "Of 96 samples, each rank reads 48", "class=\"matrix\""}) {
    EXPECT_THAT(page, HasSubstr(part));
  }
  EXPECT_THAT(page, Not(HasSubstr("unfinished")));

  ASSERT_EQ(report_in(".", {two.folder, one.folder}).status, 0);
  EXPECT_THAT(read_file(root / "report.html"),
              AllOf(HasSubstr("The weights are the same"), HasSubstr("simulated_latency_ms"),
                    HasSubstr("id=\"timeline-2\"")));
}

}  // namespace
}  // namespace lockstep::testing
