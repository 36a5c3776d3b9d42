#include <gmock/gmock.h>

#include "lockstep/nn/models.h"
#include "lockstep/tensor/safetensors.h"

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// One folder with nine red pictures and three green ones, and weights without a last layer.
class FineTuning : public ::testing::Test {
 protected:
  FineTuning() {
    std::filesystem::remove_all(workspace / "data");
    for (int i = 0; i < 12; ++i) {
      const int channel = i < 9 ? 0 : 1;
      std::string bytes = "P6 24 20 255\n";
      for (int value = 0; value < 24 * 20 * 3; ++value)
        bytes += static_cast<char>(value % 3 == channel ? 200 + i : value % 50);
      write_file(
          workspace / (channel == 0 ? "data/red" : "data/green") / (std::to_string(i) + ".ppm"),
          bytes);
    }
    Rng rng(5);
    weights = nn::resnet18({.classes = 4}, rng).state_dict();
    StateDict backbone = weights;
    std::erase_if(backbone, [](const auto& entry) { return entry.first.starts_with("fc."); });
    write_file(body, encode_safetensors({backbone}));
  }

  Results train(int ranks, const std::string& flags) {
    return workspace.train(ranks, small + flags, "train_imagenet");
  }
  Finished attempt(const std::string& flags) const {
    return run(workspace.command(small + "--overwrite " + flags, "train_imagenet"));
  }

  Workspace workspace{1, 1};
  const std::string small = "--val-fraction 0.3 --image-size 16 -j 1 ";
  const std::string body = workspace / "body.safetensors";
  StateDict weights;
};

TEST_F(FineTuning, TheRecipeGivesTheSameBitsOnAnyRanksAndAfterAResume) {
  write_file(workspace / "names.txt", "red\nblue\ngreen\n");
  const std::string flags =
      "--recipe finetune --freeze-backbone --virtual-ranks 2 -b 2 --epochs 2 "
      "--classes " +
      (workspace / "names.txt").string() + " --init-from " + body + " ";
  const Results whole = train(1, flags);
  EXPECT_THAT(whole.out, HasSubstr("no last layer, so fc is a fresh head"));
  EXPECT_EQ(whole.summary()["validation"]["samples"], 4);
  EXPECT_EQ(whole.summary()["config"]["balanced"], true);
  const Results begun = train(2, flags + "--max-steps 3");
  // The best weights may differ, as the stop adds a validation.
  const nlohmann::json resumed = train(1, flags + "--resume " + begun.checkpoint()).summary();
  for (const char* key : {"weights_sha256", "validation"})
    EXPECT_EQ(resumed[key], whole.summary()[key]);
  for (const char* off : {"--balanced=false", "--logit-adjustment=0"})
    EXPECT_NE(train(1, flags + off).summary()["weights_sha256"], whole.summary()["weights_sha256"]);
  const Finished again =
      run({workspace.command("", "lockstep").front(), "reproduce", whole.folder});
  EXPECT_EQ(again.status, 0) << again.err;

  const StateDict head_before = load_safetensors(begun.folder / "model.safetensors").tensors;
  for (const auto& [name, tensor] : load_safetensors(whole.folder / "model.safetensors").tensors) {
    const bool is_head = name.starts_with("fc.");
    const Tensor& before = (is_head ? head_before : weights).at(name);
    EXPECT_EQ(tensor.to(DType::float32).to_vector() == before.to(DType::float32).to_vector(),
              !is_head)
        << name;
  }
}

TEST_F(FineTuning, AnEvaluationNeverGuessesLabelsSilently) {
  const std::string file = workspace / "four.safetensors";
  write_file(file, encode_safetensors({weights}));
  EXPECT_THAT(attempt("-e --init-from " + file).err,
              AllOf(HasSubstr("warning: the weights are for 4"), HasSubstr("--classes")));
  const std::string list = workspace / "names.txt";
  const std::string listed = "-e --init-from " + file + " --classes " + list;
  write_file(list, "blue\nred\ngreen\n");
  EXPECT_THAT(attempt(listed).last_error_line(), HasSubstr("only 3 are named"));
  write_file(list, "blue\nred\npink\ngreen\n");
  const auto lines = train(1, listed).lines_of("predictions.jsonl");
  EXPECT_EQ(lines.front()["label"], 3);
  EXPECT_EQ(lines.back()["label"], 1);
  EXPECT_THAT(attempt("-e --init-from " + body).last_error_line(), HasSubstr("no last layer"));
}

TEST_F(FineTuning, AHeadOutsideTheBackboneIsWarnedOf) {
  StateDict wrapped = {{"head.weight", Tensor::ones({2, 4})}};
  for (const auto& [name, tensor] : weights) wrapped["backbone." + name] = tensor;
  const std::string file = workspace / "wrapped.safetensors";
  write_file(file, encode_safetensors({wrapped}));
  const auto warns = ::testing::ContainsRegex("warning: .* 1 tensor: head.weight; if that is");
  EXPECT_THAT(attempt("-e --init-from " + file).err, warns);
  EXPECT_THAT(run({workspace.command("", "lockstep").front(), "predict", file,
                   workspace / "data/red/0.ppm", "--image-size", "16"})
                  .err,
              warns);
}

TEST_F(FineTuning, TroubleIsNamedBeforeTheFirstStep) {
  const Finished late = attempt("-b 7 --epochs 3 --image-size 64:0,32:2");
  EXPECT_EQ(late.status, 2);
  EXPECT_THAT(late.last_error_line(), HasSubstr("--drop-last"));
  EXPECT_FALSE(exists(workspace / "run"));
  EXPECT_THAT(attempt("--freeze-backbone --sync-bn").last_error_line(), HasSubstr("none to share"));
  EXPECT_THAT(attempt("--dummy").last_error_line(), HasSubstr("reads no folders"));

  const std::string picture = read_file(workspace / "data/red/0.ppm");
  for (const char* name : {"9", "10", "11"})
    write_file(workspace / "data/green" / (name + std::string(".ppm")), picture);
  const Finished started =
      attempt("-b 7 --epochs 3 --image-size 64:0,32:2 --max-steps 0 --freeze-backbone");
  EXPECT_EQ(started.status, 0);
  EXPECT_THAT(started.err, AllOf(HasSubstr("warning: pictures in both splits"),
                                 HasSubstr("keeps random weights")));
}

}  // namespace
}  // namespace lockstep::testing
