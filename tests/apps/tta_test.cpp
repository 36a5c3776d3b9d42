#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/data/mnist.h"
#include "lockstep/nn/models.h"

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

/// Moved by `shift` pixels along the diagonal, with reflected edges, and normalised.
Tensor view_of(const std::vector<float>& pixels, int shift, bool is_mirrored) {
  const auto source = [&](int at) { return 27 - std::abs(27 - std::abs(at + shift)); };
  std::vector<float> view(pixels.size());
  for (int i = 0; i < 28 * 28; ++i) {
    const int x = is_mirrored ? 27 - i % 28 : i % 28;
    view[i] = (pixels[source(i / 28) * 28 + source(x)] / 255 - 0.1307F) / 0.3081F;
  }
  return Tensor::from(view, {1, 1, 28, 28});
}

TEST(Tta, AveragesTheLogitsOfSixViews) {
  Workspace workspace(96, 10);
  const Results trained = workspace.train(1, "--epochs 2 -b 8 --tta");
  Rng rng;
  nn::Sequential model = nn::lenet({}, rng);
  model.load_state_dict(load_safetensors(trained.folder / "model.safetensors").tensors);
  const data::Mnist pictures(workspace / "data", data::Split::test);
  double loss = 0;
  for (int64_t i = 0; i < pictures.size(); ++i) {
    const data::Sample sample = pictures.get(i);
    std::vector<double> logits(10);
    for (int view = 0; view < 6; ++view) {
      const int shift = view / 2 - 1;
      const std::vector<float> own =
          model(view_of(sample.image.to_vector(), shift, view % 2 == 1)).value().to_vector();
      for (int c = 0; c < 10; ++c) logits[c] += own[c] * (shift == 0 ? 0.25 : 0.125);
    }
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    loss += (std::log(total) - logits[sample.label]) / 10;
  }
  EXPECT_NEAR(trained.summary().at("validation_tta").at("loss"), loss, 1e-5);
}

TEST(Tta, AddsScoresAndChangesNothingElse) {
  Workspace workspace;
  const std::string flags = "--epochs 1 -b 8 --virtual-ranks 3 --val-batch-size 7 ";
  const Results plain = workspace.train(1, flags);
  const Results with = workspace.train(3, flags + "--tta");
  EXPECT_EQ(with.outcome(), plain.outcome());
  EXPECT_FALSE(plain.summary().contains("validation_tta"));
  EXPECT_THAT(with.out, HasSubstr("with --tta  loss "));

  const nlohmann::json scores = with.summary().at("validation_tta");
  EXPECT_EQ(scores.size(), with.summary().at("validation").size());
  EXPECT_NE(scores.at("loss"), with.summary().at("validation").at("loss"));
  for (const char* how : {"--tta --resume ", "--tta --evaluate --resume "}) {
    EXPECT_EQ(workspace.train(2, flags + how + plain.checkpoint()).summary().at("validation_tta"),
              scores);
  }
}

TEST(Tta, YieldsToNoValidateAndToFalse) {
  Workspace workspace;
  const Results unscored = workspace.train(1, "--max-steps 1 --tta --no-validate");
  EXPECT_FALSE(unscored.summary().contains("validation_tta"));
  EXPECT_THAT(unscored.out, HasSubstr("note: there is no validation for --tta"));
  write_file(workspace / "on.toml", "tta = true\n");
  const std::string on = "--max-steps 1 --config " + (workspace / "on.toml").string();
  EXPECT_TRUE(workspace.train(1, on).summary().contains("validation_tta"));
  EXPECT_FALSE(workspace.train(1, on + " --tta=false").summary().contains("validation_tta"));
}

}  // namespace
}  // namespace lockstep::testing
