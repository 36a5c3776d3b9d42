#include <array>
#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/tensor/safetensors.h"

#include "apps/job.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

/// Folders of plain pictures. One class has a name that is not UTF-8.
class Pictures : public ::testing::Test {
 protected:
  Pictures() {
    for (const auto& [split, count] : {std::pair("train", 4), {"val", 2}}) {
      for (int label = 0; label < 3; ++label) {
        for (int i = 0; i < count; ++i) {
          std::string bytes = "P6 " + std::to_string(40 + i) + " 30 255\n";
          for (int value = 0; value < (40 + i) * 30 * 3; ++value) {
            bytes += static_cast<char>(value % 3 == label ? 200 + i : value % 50);
          }
          write_file(data / split / classes[label] / (std::to_string(i) + ".ppm"), bytes);
        }
      }
    }
  }

  Results train(int ranks, const std::string& flags) {
    return workspace.train(ranks, small + flags, app);
  }
  Finished attempt(const std::string& flags) const {
    return run(workspace.command(small + flags, app));
  }
  Finished predict(Arguments arguments) const {
    arguments.insert(arguments.begin(), {workspace.command("", "lockstep").front(), "predict"});
    return run(arguments);
  }

  const std::string app = "train_imagenet";
  const std::string small = "--image-size 16 --epochs 1 -b 6 -j 1 --lr 0.001 ";
  const std::array<std::string, 3> classes = {"red", "vert fonc\xe9", "zaffre"};
  Workspace workspace{1, 1};
  fs::path data = workspace / "data";
};

TEST_F(Pictures, LabelsAreThoseStoredWithTheWeights) {
  const Results trained = train(2, "");
  const std::string weights = trained.folder / "model.safetensors";
  const auto before = train(1, "-e --init-from " + weights).lines_of("predictions.jsonl");
  fs::remove_all(data / "train");
  fs::remove_all(data / "val/red");
  const auto after = train(2, "-e --init-from " + weights).lines_of("predictions.jsonl");
  ASSERT_EQ(after.size(), 4U);
  EXPECT_EQ(after[3]["label"], 2);
  EXPECT_EQ(after[3]["path"], (data / "val/zaffre/1.ppm").string());
  EXPECT_NEAR(after[3]["loss"].get<double>(), before[5]["loss"].get<double>(), 1e-4);

  const nlohmann::json guesses =
      nlohmann::json::parse(predict({weights, data / "val/zaffre/1.ppm", "--json"}).out)["top"];
  ASSERT_EQ(guesses.size(), 3U);
  EXPECT_EQ(guesses[0]["label"], after[3]["prediction"]);
  const auto truth =
      std::ranges::find(guesses, "zaffre", [](const auto& guess) { return guess["class"]; });
  EXPECT_NEAR(-std::log((*truth)["probability"].get<double>()), after[3]["loss"].get<double>(),
              1e-4);

  fs::rename(data / "val/zaffre", data / "val/teal");
  EXPECT_THAT(attempt("-e --init-from " + weights).last_error_line(), HasSubstr("teal"));
}

TEST_F(Pictures, PredictNamesClassesAndGoesOnAfterABadFile) {
  const Results trained = train(1, "--max-steps 0");
  write_file(workspace / "names.txt",
             "\xef\xbb\xbf"
             "one\r\ntwo\r\nthree\r\n\r\n");
  const Finished finished = predict({trained.checkpoint(), workspace / "names.txt",
                                     data / "val/red/0.ppm", "--classes", workspace / "names.txt"});
  EXPECT_EQ(finished.status, 2);
  EXPECT_THAT(finished.last_error_line(), HasSubstr("names.txt"));
  EXPECT_THAT(finished.out,
              AllOf(HasSubstr("0.ppm\n"), HasSubstr("%  one\n"), HasSubstr("%  three\n")));

  const Results digits = workspace.train(1, "--max-steps 0");
  const std::string table = predict({digits.folder, data / "val/red/0.ppm", "--top", "2"}).out;
  EXPECT_EQ(std::ranges::count(table, '%'), 2);
}

TEST_F(Pictures, ABadOneStopsAllRanksOrIsSkippedAlikeOnAny) {
  write_file(data / "train/red/1.ppm", "<html>");
  write_file(data / "val/zaffre/0.ppm", "");
  Job(workspace, {small, small}, app)
      .expect_all_to_end(2, AllOf(HasSubstr("train/red/1.ppm"), HasSubstr("--skip-bad-images")));
  EXPECT_FALSE(exists(workspace / "run/checkpoint.safetensors"));

  const std::string flags =
      "--skip-bad-images --virtual-ranks 2 --val-batch-size 1 --epochs 2 --image-size 16:0,24:1 ";
  const Results whole = train(2, flags);
  EXPECT_THAT(whole.out, HasSubstr("skipped 2 bad pictures"));
  EXPECT_EQ(whole.summary()["skipped_images"][1]["path"], "val/zaffre/0.ppm");
  EXPECT_EQ(whole.summary()["validation"]["samples"], 5);
  const Results begun = train(1, flags + "--max-steps 1");
  EXPECT_EQ(train(1, flags + "--resume " + begun.checkpoint()).outcome(), whole.outcome());
  EXPECT_THAT(load_safetensors(begun.folder / "model.safetensors").metadata["lockstep_model"],
              HasSubstr("\"crop\":16"));
  EXPECT_THAT(load_safetensors(whole.folder / "model.safetensors").metadata["lockstep_model"],
              HasSubstr("\"crop\":24"));
}

TEST_F(Pictures, ABadOneInValidationLosesNoTraining) {
  write_file(data / "val/zaffre/0.ppm", "");
  ASSERT_EQ(attempt("").status, 2);
  const Results resumed = train(1, "--skip-bad-images --resume " + (workspace / "run").string());
  EXPECT_THAT(resumed.out, HasSubstr("resuming after step 2"));
  EXPECT_EQ(resumed.outcome(), train(1, "--skip-bad-images").outcome());
}

TEST_F(Pictures, TheWeightsRememberThatPhotosWereTurned) {
  const Results trained = train(1, "--max-steps 0 --exif-orientation");
  EXPECT_EQ(
      train(1, "-e --init-from " + trained.folder.string()).summary()["config"]["exif_orientation"],
      true);
}

TEST_F(Pictures, ForeignWeightsGetAFreshHeadOrAListOfMismatches) {
  const StateDict own =
      load_safetensors(train(1, "--max-steps 0 --seed 1").folder / "model.safetensors").tensors;
  StateDict foreign;
  for (const auto& [name, tensor] : own) {
    if (is_floating(tensor.dtype())) foreign["module." + name] = tensor.to(DType::bfloat16);
  }
  foreign["module.fc.weight"] = Tensor::ones({1000, 512});
  foreign["module.fc.bias"] = Tensor::ones({1000});
  const fs::path hub = workspace / "hub/models--timm--resnet18.a1_in1k";
  const std::string file = hub / "snapshots/abc/model.safetensors";
  write_file(hub / "refs/main", "abc");
  write_file(file, encode_safetensors({foreign}));

  workspace.environment = {{"HF_HUB_CACHE", workspace / "hub"}, {"HF_HUB_OFFLINE", "1"}};
  const Results started = train(2, "--max-steps 0 --pretrained");
  EXPECT_THAT(started.out, HasSubstr("for 1000 classes and the data has 3, so fc is a fresh head"));
  EXPECT_EQ(
      load_safetensors(started.folder / "model.safetensors").tensors.at("conv1.weight").to_vector(),
      foreign.at("module.conv1.weight").to_vector());
  EXPECT_THAT(attempt("-e --init-from " + file).err, HasSubstr("taken to be the first of them"));
  EXPECT_THAT(attempt("-a resnet34 --init-from " + file).last_error_line(),
              HasSubstr("missing: layer1.2.bn1.bias"));

  fs::rename(data / "train", data / "aside");
  EXPECT_THAT(attempt("-e --init-from " + file).last_error_line(), HasSubstr("labels could shift"));
  fs::rename(data / "aside", data / "train");

  write_file(workspace / "it's.pth", "PK\x03\x04 and so on");
  const Finished refused = attempt("--init-from " + (workspace / "it's.pth").string());
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.last_error_line(), AllOf(HasSubstr("it's.pth"), HasSubstr("is cut short")));
}

TEST_F(Pictures, TheFlagsOfPyTorchsExampleWork) {
  const Finished finished =
      run(workspace.command(small + "--dummy --no-accel --multiprocessing-distributed --world-size "
                                    "-1 --rank -1 --dist-url env:// "
                                    "--epochs 90 --start-epoch 30 --max-steps 1 -p 1 --no-validate",
                            app),
          {{"WORLD_SIZE", "1"}, {"RANK", "0"}});
  ASSERT_EQ(finished.status, 0) << finished.err;
  const Results results{workspace / "run"};
  EXPECT_EQ(results.summary()["steps"], 1);
  EXPECT_EQ(results.lines_of("metrics.jsonl")[0]["epoch"], 31);
  EXPECT_DOUBLE_EQ(results.lines_of("metrics.jsonl")[0]["lr"].get<double>(), 0.0001);
  for (const auto& [flags, message] : {std::pair("--image-size 32:1", "rise from 0"),
                                       {"--image-size 32:0,", "expected SIZE"},
                                       {"-a alexnet", "alexnet takes sizes from 63"},
                                       {"-a alexnet --pretrained", "ResNets only"},
                                       {"--start-epoch 1", "leaves none"},
                                       {"-b 11 --overwrite", "a single sample"},
                                       {"--no-accel --device cuda", "contradicts"}}) {
    EXPECT_THAT(attempt(flags).last_error_line(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace lockstep::testing
