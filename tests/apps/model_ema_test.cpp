#include <gmock/gmock.h>

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

TEST(ModelEmaFlag, ACheckpointStandsForItsAverage) {
  Workspace workspace;
  const std::string flags = "--epochs 1 -b 8 --model-ema --model-ema-decay 0.7";
  const Results trained = workspace.train(2, flags);
  EXPECT_GT(distance(trained, workspace.train(2, "--epochs 1 -b 8")), 0.01);
  EXPECT_TRUE(read_file(trained.folder / "best.safetensors") == trained.model());
  for (const std::string& source :
       {std::string("--resume "), std::string("--init-from "), flags + " --resume "}) {
    const nlohmann::json summary =
        workspace.train(1, "--evaluate " + source + trained.checkpoint()).summary();
    for (const char* key : {"weights_sha256", "validation"})
      EXPECT_EQ(summary[key], trained.summary()[key]) << source;
  }
  EXPECT_THAT(workspace.refusal("--epochs 1 -b 8 --resume " + trained.checkpoint()),
              HasSubstr("--model-ema was true, but is now false"));
}

TEST(ModelEmaFlag, EachRanksFolderGetsTheSameFiles) {
  const Workspace workspace;
  const std::string flags = "--max-steps 2 -b 8 --model-ema ";
  const Results copy{workspace / "copy"};
  Job(workspace, {flags, flags + "--save-dir " + copy.folder.string()}).expect_all_to_end(0, "");
  const Results first{workspace / "run"};
  EXPECT_TRUE(copy.model() == first.model());
  EXPECT_TRUE(read_file(copy.checkpoint()) == read_file(first.checkpoint()));
}

TEST(ModelEmaFlag, IsReproduced) {
  Workspace workspace;
  const Results trained = workspace.train(2, "--max-steps 3 -b 8 --model-ema --tta");
  const std::filesystem::path trainer = workspace.command("").front();
  const Finished again = run({trainer.parent_path() / "lockstep", "reproduce", trained.folder});
  EXPECT_EQ(again.status, 0);
  EXPECT_EQ(without_warnings_of_one_answer(again.err), "");
  EXPECT_THAT(again.out, HasSubstr("with --tta"));
}

}  // namespace
}  // namespace lockstep::testing
