#include <cmath>

#include <gtest/gtest.h>

#include "lockstep/data/transforms.h"

#include "data/sample_pictures.h"
#include "support/errors.h"
#include "transforms/blend.h"
#include "transforms/steps.h"

namespace lockstep::testing {
namespace {

Tensor noise(const Shape& shape) {
  Rng rng(shape.numel());
  std::vector<uint8_t> levels(shape.numel());
  for (uint8_t& level : levels) level = rng.below(256);
  return Tensor::from(levels, shape);
}

Tensor transformed(const data::Transform& transform, const Tensor& picture) {
  Rng rng(7);
  return transform(picture, rng);
}

/// A triangle filter along the last dimension, summed in float64 and not rounded.
Tensor scale_rows(const Tensor& picture, int64_t width) {
  const std::vector<float> in = picture.to_vector();
  const int64_t in_width = picture.size(2);
  const double scale = static_cast<double>(in_width) / static_cast<double>(width);
  std::vector<float> out;
  for (int64_t row = 0; row < std::ssize(in); row += in_width) {
    for (int x = 0; x < width; ++x) {
      double sum = 0;
      double total = 0;
      for (int i = 0; i < in_width; ++i) {
        const double distance = std::abs(i + 0.5 - (x + 0.5) * scale) / std::max(scale, 1.0);
        sum += std::max(1 - distance, 0.0) * in[row + i];
        total += std::max(1 - distance, 0.0);
      }
      out.push_back(static_cast<float>(sum / total));
    }
  }
  return Tensor::from(out, {picture.size(0), picture.size(1), width});
}

Tensor plainly_scaled(const Tensor& picture, Size2d size) {
  Tensor levels = scale_rows(scale_rows(picture, size.width).transpose(1, 2), size.height);
  levels += 0.5;
  return levels.transpose(1, 2).to(DType::uint8);
}

TEST(Scaling, ResizeMatchesAPlainFilterAndCropsToTheSameBitsWhenFused) {
  Rng rng(0);
  for (int trial = 0; trial < 60; ++trial) {
    const Tensor picture = noise({1 + rng.below(4), 1 + rng.below(50), 1 + rng.below(50)});
    const int64_t side = 1 + rng.below(24);
    const int64_t shorter = std::min(picture.size(1), picture.size(2));
    const Size2d size(side * picture.size(1) / shorter, side * picture.size(2) / shorter);
    const Tensor result = transformed(data::resize(side), picture);
    EXPECT_LE(levels_off(result, plainly_scaled(picture, size)), 1) << trial;

    const auto crop = data::center_crop({1 + rng.below(30), 1 + rng.below(30)});
    EXPECT_EQ(levels_off(transformed(data::compose({data::resize(side), crop}), picture),
                         transformed(crop, result)),
              0);
  }
}

TEST(Scaling, CenterCropRoundsAndPadsAsTorchvision) {
  const auto middle = [](const std::vector<uint8_t>& row, int64_t width) {
    return transformed(data::center_crop({1, width}), Tensor::from(row, {1, 1, std::ssize(row)}))
        .to_vector<int64_t>();
  };
  using Row = std::vector<int64_t>;
  EXPECT_EQ(middle({1, 2}, 1), Row{1});
  EXPECT_EQ(middle({1, 2, 3, 4}, 1), Row{3});
  EXPECT_EQ(middle({1, 2, 3, 4, 5, 6}, 1), Row{3});
  EXPECT_EQ(middle({1, 2}, 5), (Row{0, 1, 2, 0, 0}));
}

TEST(Scaling, RandomResizedCropScalesABoxFromItsRanges) {
  const data::Transform crop = data::random_resized_crop({7, 9}, {0.1, 0.3}, {0.5, 2});
  const auto& scaling = *crop.target<data::Scaling>();
  Rng rng(7);
  const auto [top, left, size] = scaling.plan({40, 50}, rng).source;
  const Tensor picture = noise({3, 40, 50});
  const Tensor part = picture.slice(1, top, top + size.height).slice(2, left, left + size.width);
  EXPECT_LE(levels_off(transformed(crop, picture), plainly_scaled(part, {7, 9})), 1);

  double areas = 0;
  double log_ratios = 0;
  for (int i = 0; i < 2000; ++i) {
    const data::Box box = scaling.plan({1000, 1000}, rng).source;
    ASSERT_LE(std::max(box.top + box.size.height, box.left + box.size.width), 1000);
    areas += static_cast<double>(box.size.height * box.size.width) / 1e6;
    log_ratios += std::log(box.size.width) - std::log(box.size.height);
  }
  EXPECT_NEAR(areas / 2000, 0.2, 0.005);
  EXPECT_NEAR(log_ratios / 2000, 0, 0.03);

  const data::Box fallback = scaling.plan({10, 1001}, rng).source;
  EXPECT_EQ(fallback.size, Size2d(10, 20));
  EXPECT_EQ(fallback.left, 490);
}

TEST(Scaling, AThinPictureIsNeverScaledWhole) {
  const Tensor thin = Tensor::full({3, 1, 60000}, 9, {.dtype = DType::uint8});
  const Tensor square = Tensor::full({3, 224, 224}, 9, {.dtype = DType::uint8});
  const auto validation = data::compose({data::resize(256), data::center_crop(224)});
  for (const Tensor& picture : {thin, thin.transpose(1, 2)}) {
    EXPECT_EQ(levels_off(transformed(validation, picture), square), 0);
    EXPECT_EQ(levels_off(transformed(data::random_resized_crop(224), picture), square), 0);
    EXPECT_REFUSED(transformed(data::resize(256), picture), "resize", "15360000", "limit");
  }
}

TEST(Scaling, VectorInstructionsChangeNoBit) {
  const auto lines = noise({1, 3, 480}).to_vector<uint8_t>();
  const std::vector<int32_t> weights{1234567, 2000001, 959737};
  std::vector<uint8_t> fast(480);
  std::vector<uint8_t> plain(480);
  data::blend_lines(lines.data(), 480, weights, fast.data());
  data::blend_lines_plainly(lines.data(), 480, weights, plain.data());
  EXPECT_EQ(fast, plain);
}

TEST(Scaling, RefusesBadSettings) {
  EXPECT_REFUSED(data::resize(0), "resize", "not 0");
  EXPECT_REFUSED(data::center_crop(0), "positive size");
  EXPECT_REFUSED(data::random_resized_crop({0, 1}), "positive size");
  EXPECT_REFUSED(data::random_resized_crop(8, {0.5, 0.1}), "scale", "0.5 to 0.1");
  EXPECT_REFUSED(data::random_resized_crop(8, {0.1, 1}, {0, 1}), "ratio");
}

}  // namespace
}  // namespace lockstep::testing
