#include <gmock/gmock.h>

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Report, FollowsEveryRunHoweverItEnds) {
  Workspace workspace;
  const Results done = workspace.train(2, "--epochs 1 -b 8 --trace");
  EXPECT_THAT(read_file(done.folder / "report.html"),
              AllOf(HasSubstr(done.summary()["weights_sha256"].get<std::string>()),
                    HasSubstr("id=\"timeline\"")));
  const Results scored = workspace.train(1, "--evaluate --init-from " + done.checkpoint());
  EXPECT_THAT(read_file(scored.folder / "report.html"), HasSubstr("--evaluate"));

  EXPECT_EQ(run(workspace.command("--lr 1e9 -b 4 -p 1")).status, 1);
  EXPECT_THAT(read_file(workspace / "run/report.html"), HasSubstr("unfinished"));

  Job stopped(workspace, {"--epochs 100000 -p 5 --lr 0.001 --seed 4242 --overwrite"});
  stopped.wait_until_training();
  stopped[0].signal(SIGTERM);
  EXPECT_EQ(stopped[0].wait().status, 128 + SIGTERM);
  EXPECT_THAT(read_file(workspace / "run/report.html"), HasSubstr("--seed 4242"));
}

TEST(Report, TheCommandGivesTheSameWeightsAndTheConfusionTheSameScore) {
  Workspace workspace;
  const Results first = workspace.train(
      2,
      "--optimizer adam --lr 0.05 --global-batch-size 12 --virtual-ranks 3 --max-steps 5 "
      "--seed 3 --drop-last --threads 1 --explain");
  const nlohmann::json details = first.details();
  const std::string apps = std::filesystem::path(workspace.command("").front()).parent_path();
  const Finished again =
      run({"sh", "-c", details["command"].get<std::string>() + " --save-dir \"$0\"",
           workspace / "again"},
          {{"PATH", apps + ":/usr/bin:/bin"}});
  ASSERT_EQ(again.status, 0) << again.err;
  EXPECT_EQ(Results{workspace / "again"}.summary()["weights_sha256"],
            first.summary()["weights_sha256"]);

  int64_t correct = 0;
  for (const nlohmann::json& cell : details["confusion"])
    correct += cell[0] == cell[1] ? cell[2].get<int64_t>() : 0;
  int64_t best = 0;
  for (nlohmann::json& line : first.lines_of("metrics.jsonl")) {
    if (line["kind"] == "epoch")
      best = std::max(best, line["validation"]["correct_top1"].get<int64_t>());
  }
  EXPECT_EQ(correct, best);
}

TEST(Report, KeepsTheTruthAcrossResumes) {
  Workspace workspace;
  const std::string start =
      workspace.train(1, "--max-steps 1 --seed 9").folder / "model.safetensors";
  const Results first = workspace.train(
      2,
      "--epochs 2 -b 8 -p 1 --max-steps 2 --trace --simulated-latency-ms 1 --init-from " + start);
  const auto resume = [&](const std::string& flags) {
    const std::string here = " -b 8 --resume auto --save-dir " + first.folder.string();
    EXPECT_EQ(run(workspace.command(flags + here)).status, 0);
    return read_file(first.folder / "report.html");
  };
  resume("--epochs 2 --max-steps 3");
  EXPECT_THAT(resume("--epochs 2 --max-steps 4"),
              AllOf(HasSubstr("--init-from " + start), HasSubstr("weights with the same hash"),
                    HasSubstr("simulated link of 1 ms"), HasSubstr("in a part of the run"),
                    HasSubstr("from before a resume")));
  resume("--epochs 3 --max-steps 5");
  EXPECT_THAT(resume("--epochs 3"),
              AllOf(HasSubstr("--epochs grew"), Not(HasSubstr("weights with the same hash"))));

  const std::string own = first.folder / "model.safetensors";
  run(workspace.command("--max-steps 1 --overwrite --init-from " + own + " --save-dir " +
                        first.folder.string()));
  EXPECT_THAT(read_file(first.folder / "report.html"), HasSubstr("has replaced the file"));
}

}  // namespace
}  // namespace lockstep::testing
