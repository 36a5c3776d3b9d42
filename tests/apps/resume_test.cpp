#include <gmock/gmock.h>

#include "lockstep/tensor/safetensors.h"
#include "lockstep/tensor/version.h"

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Resume, GoesOnBitForBitFromAnyStepOnAnyFewerRanks) {
  Workspace workspace(100);  // Four steps in each epoch, of which the last is short.
  const std::string flags = "--epochs 3 -b 5 --accumulate 2 --optimizer adamw -p 3 ";
  const nlohmann::json expected = workspace.train(3, flags).outcome();
  Results run = workspace.train(3, flags + "--max-steps 0");
  for (const auto& [ranks, steps] : {std::pair(1, 2), {2, 4}, {3, 9}, {1, 9}, {2, 12}, {1, 99}}) {
    run = workspace.train(
        ranks, flags + "--resume " + run.checkpoint() + " --max-steps " + std::to_string(steps));
  }
  EXPECT_THAT(run.out, AllOf(HasSubstr("resuming after step 12"), Not(HasSubstr("may differ"))));
  nlohmann::json outcome = run.outcome();
  outcome[1] =
      expected[1];  // The stops had validations of their own, which may have been the best.
  EXPECT_EQ(outcome, expected);
}

TEST(Resume, NeedsTheFileOnRankZeroAlone) {
  Workspace workspace;
  const std::string flags = "--epochs 1 -b 8 ";
  const Results begun = workspace.train(2, flags + "--max-steps 2");
  Job(workspace, {flags + "--resume " + begun.checkpoint(), flags + "--resume not/here"})
      .expect_all_to_end(0, "");
  EXPECT_TRUE(Results{workspace / "run"}.model() == workspace.train(2, flags).model());
  Job(workspace, {flags, flags + "--resume " + begun.checkpoint()})
      .expect_all_to_end(2, HasSubstr("rank 1 was given --resume, but rank 0"));
}

TEST(Resume, AutoStartsOrGoesOn) {
  const Workspace workspace;
  EXPECT_THAT(run(workspace.command("--resume auto --epochs 1")).out,
              HasSubstr("this is a new run"));
  EXPECT_THAT(workspace.refusal("--epochs 1"), HasSubstr("go on with --resume auto"));
  EXPECT_THAT(run(workspace.command("--resume auto --epochs 2")).out,
              AllOf(HasSubstr("resuming after step 2"), HasSubstr("--epochs was 1 and is now 2")));
  EXPECT_EQ(Results{workspace / "run"}.lines_of("metrics.jsonl").size(), 2U);
  EXPECT_THAT(run({workspace.command("").front(), "--resume", "auto"}).err,
              HasSubstr("--save-dir"));
}

TEST(Resume, KeepsTheBucketSizeUnlessAnotherIsGiven) {
  Workspace workspace;
  const std::string resume =
      " --resume " + workspace.train(1, "--max-steps 1 --bucket-mb 0.1").checkpoint();
  const auto buckets = [&](const std::string& flags) {
    return workspace.train(1, "--max-steps 2 " + flags).details().at("buckets").size();
  };
  EXPECT_EQ(buckets(""), 1U);
  EXPECT_EQ(buckets(resume), 3U);
  EXPECT_EQ(buckets("--bucket-mb 25" + resume), 1U);
}

TEST(Resume, NamesAChangedSetting) {
  Workspace workspace;
  const std::string resume = " --resume " + workspace.train(1, "--epochs 2").checkpoint();
  for (const auto& [flags, message] :
       {std::pair("--epochs 2 --lr 0.5 --seed 3", "--lr was 0.05, but is now 0.5; --seed was 0"),
        {"--epochs 1", "--epochs was 2, and may only grow"},
        {"--epochs 2 --virtual-ranks 2", "--virtual-ranks was 1, but is now 2"},
        {"--epochs 2 --max-steps 3", "is at step 4, past --max-steps 3"}}) {
    EXPECT_THAT(workspace.refusal(flags + resume), HasSubstr(message));
  }
  EXPECT_THAT(Workspace(97).refusal("--epochs 2" + resume), HasSubstr("the data was 96 training"));
  EXPECT_THAT(run(workspace.command(resume, "train_cifar")).err,
              HasSubstr("written by train_mnist"));
  Job(workspace, {resume, resume})
      .expect_all_to_end(2, AllOf(HasSubstr("too few for 2 ranks"), HasSubstr("--init-from")));
  EXPECT_FALSE(exists(workspace / "run"));
}

TEST(Resume, NamesAMissingDamagedOrForeignFile) {
  Workspace workspace;
  const Results first = workspace.train(1, "--max-steps 1");
  const std::string good = read_file(first.checkpoint());
  const auto changed = [&](size_t position, char value) {
    return std::string(good).replace(position, 1, 1, value);
  };
  const std::string file = workspace / "run/checkpoint.safetensors";
  EXPECT_THAT(workspace.refusal("--resume " + file),
              AllOf(HasSubstr(file), HasSubstr("No such file")));
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "only 0 bytes"},
           {good.substr(0, good.size() / 2), "cut short"},
           {changed(good.size() - 9, static_cast<char>(good[good.size() - 9] ^ 1)), "checksum"},
           {changed(good.find(R"(step\":1)") + 7, '2'), "checksum"},
           {changed(good.find(R"(checkpoint":"1)") + 13, '9'), "format version 9"},
           {first.model(), "not a Lockstep checkpoint"}}) {
    write_file(file, bytes);
    EXPECT_THAT(workspace.refusal("--resume auto"), AllOf(HasSubstr(file), HasSubstr(message)));
    EXPECT_TRUE(read_file(file) == bytes);
  }
}

TEST(Resume, DoesNotReplaceAnotherRun) {
  Workspace workspace;
  const Results one = workspace.train(1, "--max-steps 1");
  const Results other = workspace.train(1, "--max-steps 2");
  EXPECT_THAT(
      workspace.refusal("--resume " + one.checkpoint() + " --save-dir " + other.folder.string()),
      HasSubstr("--overwrite"));
}

TEST(Checkpoint, ServesAsWeightsToo) {
  Workspace workspace;
  const Results first = workspace.train(1, "--epochs 1 --lr 0.01");
  EXPECT_EQ(workspace.train(2, "-e --resume " + first.checkpoint()).summary()["validation"],
            first.summary()["validation"]);
  EXPECT_TRUE(workspace.train(2, "--max-steps 0 --init-from " + first.checkpoint()).model() ==
              first.model());
}

TEST(Checkpoint, OfVersionOneOpensWhole) {
  Workspace workspace;
  const std::string file = workspace / "version-1.safetensors";
  write_file(file, run({"gzip", "-dc", CHECKPOINTS_FOLDER "/version-1.safetensors.gz"}).out);
  const std::string flags =
      "--optimizer adam --virtual-ranks 2 -b 12 --epochs 3 --patience 5 --resume " + file;

  const Results same = workspace.train(1, flags + " --max-steps 6");
  EXPECT_THAT(same.out, AllOf(HasSubstr("the arithmetic differs: its version was 0 and is now"),
                              Not(HasSubstr("processor was"))));
  const Safetensors before = load_safetensors(file);
  const Safetensors after = load_safetensors(same.checkpoint());
  EXPECT_EQ(nlohmann::json::parse(after.metadata.at("run"))["platform"]["arithmetic"],
            std::to_string(arithmetic_version()));
  EXPECT_EQ(before.tensors.size(), 40U);
  EXPECT_TRUE(encode_safetensors({after.tensors}) == encode_safetensors({before.tensors}));
  const auto state_of = [](const Safetensors& checkpoint) {
    nlohmann::json state = nlohmann::json::parse(checkpoint.metadata.at("run"))["state"];
    state["in_epoch"].erase("seconds");
    state.erase("saved_top1");
    state.erase("saved_sha256");
    state.erase("task.best_review");
    return state;
  };
  nlohmann::json expected = state_of(before);
  expected["has_mixed_arithmetic"] = true;
  EXPECT_EQ(state_of(after), expected);
  EXPECT_EQ(workspace.train(2, flags).summary()["steps"], 12);

  // The caveat outlasts a resume that changes nothing.
  const Results later = workspace.train(1, flags + " --resume " + same.checkpoint());
  for (const Results& results : {same, later})
    EXPECT_THAT(results.details()["caveats"].dump(),
                HasSubstr("another version of the arithmetic"));
}

TEST(Checkpoint, WithoutARunIdIsKnownByItsSettings) {
  Workspace workspace;
  const Results old{workspace / "run"};
  write_file(old.checkpoint(),
             run({"gzip", "-dc", CHECKPOINTS_FOLDER "/version-1.safetensors.gz"}).out);
  const std::string flags = "--optimizer adam --virtual-ranks 2 -b 12 --epochs 3 --patience 5 ";
  const auto beside = [&](const Results& other) {
    return std::vector{flags + "--resume auto", flags + "--save-dir " + other.folder.string()};
  };
  Job(workspace, beside(workspace.train(1, flags + "--max-steps 1 --seed 1")))
      .expect_all_to_end(2, HasSubstr("different runs"));
  Job job(workspace,
          beside(workspace.train(1, flags + "--max-steps 9 --resume " + old.checkpoint())));
  job.expect_all_to_end(0, "");
  EXPECT_THAT(job[0].out(), HasSubstr("resuming after step 9"));
}

TEST(Patience, StopsEarlyKeepsTheBestAndSurvivesAResume) {
  Workspace workspace(200);
  const std::string flags = "--epochs 50 -b 10 --lr 0.02 --patience 2 ";
  const Results whole = workspace.train(1, flags);
  const int steps = whole.summary()["steps"];
  ASSERT_LT(steps, 50 * 20);
  EXPECT_THAT(whole.out,
              HasSubstr("has not improved since epoch " + std::to_string(steps / 20 - 2)));
  const Results best = workspace.train(1, flags + "--max-steps " + std::to_string(steps - 40));
  EXPECT_TRUE(read_file(whole.folder / "best.safetensors") == best.model());
  EXPECT_EQ(workspace.train(1, flags + "--resume " + best.checkpoint()).outcome(), whole.outcome());
  EXPECT_EQ(workspace.train(1, flags + "--resume " + whole.checkpoint()).outcome(),
            whole.outcome());
  EXPECT_THAT(workspace.refusal("--patience 1 --no-validate"), HasSubstr("--patience"));
}

TEST(Resume, FromARenamedCheckpointKeepsTheBestOrSaysThatItIsGone) {
  Workspace workspace;
  const Results first = workspace.train(1, "--epochs 2 --lr 0 --max-steps 2");
  const std::string best = read_file(first.folder / "best.safetensors");
  for (const auto& folder : {first.folder, workspace / "data"}) {
    write_file(folder / "kept.safetensors", read_file(first.checkpoint()));
  }
  const std::string flags = "--epochs 2 --lr 0 --resume ";
  const Results beside = workspace.train(1, flags + (first.folder / "kept.safetensors").string());
  EXPECT_TRUE(read_file(beside.folder / "best.safetensors") == best);
  EXPECT_EQ(beside.lines_of("metrics.jsonl").size(), 2U);
  EXPECT_THAT(workspace.train(1, flags + (workspace / "data/kept.safetensors").string()).out,
              HasSubstr("are not beside the checkpoint"));
}

}  // namespace
}  // namespace lockstep::testing
