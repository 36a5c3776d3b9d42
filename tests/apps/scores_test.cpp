#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <openssl/evp.h>

#include "lockstep/data/picture_file.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"
#include "lockstep/tensor/safetensors.h"

#include "apps/workspace.h"
#include "vision/thumbnail.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Tensor decode_thumbnail(const std::string& base64) {
  const std::vector<uint8_t> text(base64.begin(), base64.end());
  std::vector<uint8_t> bytes(text.size());
  bytes.resize(EVP_DecodeBlock(bytes.data(), text.data(), static_cast<int>(text.size())));
  const TempFolder folder;
  write_file(folder / "a.jpg", std::string(bytes.begin(), bytes.end()));
  return data::read_picture(folder / "a.jpg").to(DType::float32);
}

/// All that details.json says about the answers.
json review_in(const Results& results) {
  const json details = results.details();
  return {details["confusion"], details["mistakes"]};
}

TEST(Thumbnail, IsTheCentralSquareAndNeverEnlarged) {
  Tensor wide = Tensor::full({3, 200, 600}, 0, {.dtype = DType::uint8});
  wide.slice(0, 0, 1)
      .slice(2, 190, 410)
      .copy_from(Tensor::full({1, 200, 220}, 250, {.dtype = DType::uint8}));
  const Tensor red = decode_thumbnail(vision::thumbnail_of(wide));
  EXPECT_EQ(red.shape(), (Shape{3, 128, 128}));
  EXPECT_LT(max(abs(red.select(0, 0) - 250)).item(), 5);
  EXPECT_LT(max(red.slice(0, 1, 3)).item(), 5);

  const Tensor line = Tensor::full({1, 1, 5000}, 99, {.dtype = DType::uint8});
  EXPECT_EQ(decode_thumbnail(vision::thumbnail_of(line)).shape(), (Shape{3, 1, 1}));

  Rng rng;
  const Tensor noise =
      (greater(rand({3, 127, 127}, rng), 0.5).to(DType::float32) * 255).to(DType::uint8);
  EXPECT_LT(vision::thumbnail_of(noise).size(), 65'536U) << "the report would drop it";
}

TEST(Review, IsOfTheBestWeightsOnAnyWorldSizeAndAcrossAResume) {
  Workspace workspace;
  // The rate moves the probabilities, but mends no answer. So the first epoch stays the best.
  const std::string flags = "--virtual-ranks 2 -b 12 --epochs 2 --lr 0.00001 ";
  const Results whole = workspace.train(1, flags);
  ASSERT_FALSE(whole.model() == read_file(whole.folder / "best.safetensors"));
  const json details = whole.details();
  EXPECT_EQ(details["confusion_of"], json({{"weights", "best"}, {"epoch", 1}, {"step", 4}}));
  EXPECT_THAT(read_file(whole.folder / "report.html"), HasSubstr("best weights, from epoch 1"));

  const auto evaluate = [&](const char* file) {
    return workspace.train(1, "-e --init-from " + (whole.folder / file).string());
  };
  const Results best = evaluate("best.safetensors");
  EXPECT_EQ(best.details()["confusion_of"]["weights"], "evaluated");
  EXPECT_EQ(review_in(best), review_in(whole));
  const json of_last = review_in(evaluate("model.safetensors"));
  EXPECT_NE(of_last, review_in(whole));
  EXPECT_EQ(review_in(workspace.train(1, flags + "-e --resume " + whole.checkpoint())), of_last);

  EXPECT_EQ(review_in(workspace.train(2, flags)), review_in(whole));
  const Results begun = workspace.train(2, flags + "--max-steps 4");
  const Results resumed = workspace.train(1, flags + "--resume " + begun.checkpoint());
  EXPECT_EQ(review_in(resumed), review_in(whole));
  EXPECT_EQ(resumed.details()["confusion_of"], details["confusion_of"]);
}

TEST(Review, ListsTheMostConfidentMistakesWithTheirPictures) {
  Workspace workspace;
  const Results untrained = workspace.train(1, "--max-steps 0");
  const Results scored = workspace.train(2, "-e --init-from " + untrained.folder.string());
  EXPECT_THAT(scored.out, AllOf(HasSubstr("top-5"), Not(HasSubstr("balanced"))));
  std::vector<json> wrong = scored.lines_of("predictions.jsonl");
  for (const json& line : wrong) {
    if (line["label"] != line["prediction"]) continue;
    EXPECT_NEAR(line["probability"].get<double>(), std::exp(-line["loss"].get<double>()), 1e-6);
  }
  std::erase_if(wrong, [](const json& line) { return line["label"] == line["prediction"]; });
  std::ranges::sort(wrong, {}, [](const json& line) { return -line["probability"].get<double>(); });

  const json mistakes = scored.details()["mistakes"];
  ASSERT_GT(wrong.size(), 24U);
  ASSERT_EQ(mistakes.size(), 24U);
  for (size_t i = 0; i < mistakes.size(); ++i) {
    for (const char* key : {"index", "label", "prediction", "probability"})
      EXPECT_EQ(mistakes[i][key], wrong[i][key]) << key;
    // The made-up digits have a bright band, whose place is the label.
    const int64_t band = 2 * mistakes[i]["label"].get<int64_t>() + 4;
    EXPECT_GT(mean(decode_thumbnail(mistakes[i]["thumbnail"]).select(1, band)).item(), 190);
  }
}

/// Validation pictures of cats and dogs, and a model that has never seen them.
class OneAnswer : public ::testing::Test {
 protected:
  OneAnswer() {
    for (const char* name : {"train/cat", "train/dog", "train/emu", "val/dog"}) add(name, 2);
    add("val/cat", 6);
    Safetensors file =
        load_safetensors(workspace.train(1, small + "--max-steps 0 --no-validate", app).folder /
                         "model.safetensors");
    file.tensors["fc.bias"] = Tensor::from(std::vector<float>{1e4, 0, 0});
    write_file(biased, encode_safetensors(file));
  }

  void add(const std::string& folder, int count) {
    for (int i = 0; i < count; ++i) {
      write_file(
          workspace / "data" / folder / fmt::format("{}.ppm", i),
          "P6 16 16 255\n" + std::string(size_t{16} * 16 * 3, static_cast<char>(++pictures)));
    }
  }

  Finished attempt(const std::string& flags) const {
    const Finished finished = run(workspace.command(small + "--overwrite " + flags, app));
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished;
  }

  const std::string app = "train_imagenet";
  const std::string small = "--image-size 16 -b 6 -j 1 --lr 0 ";
  Workspace workspace{1, 1};
  const std::string biased = workspace / "biased.safetensors";
  const Results results{workspace / "run"};
  int pictures = 0;
};

TEST_F(OneAnswer, IsWarnedOfAndShowsInTheBalancedAccuracy) {
  const std::string words =
      "answer \"cat\" for all 8 validation pictures, though those are of 2 classes";
  const Finished scored = attempt("-e --tta --init-from " + biased);
  EXPECT_THAT(scored.err, HasSubstr("warning: the weights " + words));
  EXPECT_THAT(scored.out, HasSubstr("  top-1 75.00% (6/8)  balanced accuracy 50.00%\n"));
  for (const char* key : {"validation", "validation_tta"}) {
    EXPECT_EQ(results.summary()[key]["balanced_top1"], 0.5);
    EXPECT_EQ(results.summary()[key]["correct_top5"], 8);
  }
  EXPECT_THAT(read_file(results.folder / "report.html"),
              AllOf(HasSubstr("The weights answer &#34;cat&#34; for all 8"), Not(HasSubstr("op-5")),
                    HasSubstr("val/dog/1.ppm"), HasSubstr("data:image/jpeg")));

  fs::remove_all(workspace / "data/val/dog");
  EXPECT_THAT(attempt("-e --init-from " + biased).err, Not(HasSubstr("answer")));
}

TEST_F(OneAnswer, IsWarnedOfOnceAtTheEndOfTraining) {
  const Finished trained = attempt("--epochs 3 --balanced --patience 1 --init-from " + biased);
  EXPECT_THAT(
      trained.last_error_line(),
      HasSubstr("warning: the best weights, from epoch 1, and the final ones answer \"cat\""));
  EXPECT_EQ(trained.err.find("answer"), trained.err.rfind("answer"));
  EXPECT_THAT(trained.out, HasSubstr("balanced accuracy has not improved since epoch 1"));
  EXPECT_EQ(results.lines_of("metrics.jsonl").back()["validation"]["balanced_top1"], 0.5);
}

TEST_F(OneAnswer, APictureThatHasBecomeUnreadableOnlyLosesItsThumbnail) {
  const fs::path picture = workspace / "data/val/dog/0.ppm";
  write_file(picture, "P6 128 128 255\n" + std::string(size_t{128} * 128 * 3, 'x'));
  attempt("--epochs 1 --init-from " + biased);
  fs::resize_file(picture, 30'000);  // The data's fingerprint reads only the start of a file.
  attempt("--epochs 1 --skip-bad-images --resume auto");
  const json mistakes = results.details()["mistakes"];
  ASSERT_EQ(mistakes.size(), 2U);
  for (const json& mistake : mistakes)
    EXPECT_EQ(mistake.contains("thumbnail"), mistake["name"] == "val/dog/1.ppm") << mistake["name"];
}

}  // namespace
}  // namespace lockstep::testing
