#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include <gmock/gmock.h>

#include "lockstep/data/augmentation.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::data {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The smallest box around the marked pixels of an H,W mask.
struct Marked {
  explicit Marked(const Tensor& mask) : top(mask.size(0)), left(mask.size(1)) {
    const std::vector<float> values = mask.to_vector();
    for (int64_t i = 0; i < mask.numel(); ++i) {
      if (values[i] == 0) continue;
      ++count;
      top = std::min(top, i / mask.size(1));
      left = std::min(left, i % mask.size(1));
      bottom = std::max(bottom, i / mask.size(1) + 1);
      right = std::max(right, i % mask.size(1) + 1);
    }
  }

  bool is_box_or_empty() const { return count == 0 || count == (bottom - top) * (right - left); }

  int64_t top;
  int64_t left;
  int64_t bottom = 0;
  int64_t right = 0;
  int64_t count = 0;
};

Tensor noise(const Shape& shape, Layout layout = Layout::channels_last) {
  Rng rng(5);
  return rand(shape, rng, {.layout = layout}) + 1;
}

Tensor partners_of(const Tensor& batch) {
  return cat({batch.slice(0, -1, batch.size(0)), batch.slice(0, 0, -1)});
}

std::vector<float> sorted_lambdas(double alpha) {
  const Tensor one = Tensor::ones({1});
  Rng rng(1);
  std::vector<float> lambdas(2000);
  for (float& lambda : lambdas) lambda = mix_batch(one, one, rng, {alpha}).lambda.item();
  std::ranges::sort(lambdas);
  return lambdas;
}

TEST(Mixup, BlendsEachSampleWithTheOneBefore) {
  const Tensor images = noise({4, 3, 5, 6});
  Rng rng(2);
  const MixedBatch mixed = mix_batch(images, Tensor::arange(4), rng, {.mixup_alpha = 4});
  const float lambda = mixed.lambda.item();
  EXPECT_TRUE(lambda > 0 && lambda < 1);
  EXPECT_EQ(mixed.images.to_vector(),
            (images * lambda + partners_of(images) * (1 - lambda)).to_vector());
  EXPECT_TRUE(mixed.images.is_contiguous(Layout::channels_last));
  EXPECT_THAT(mixed.labels.to_vector(), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(mixed.partner_labels.to_vector(), ElementsAre(3, 0, 1, 2));
  EXPECT_EQ(images.to_vector(), noise({4, 3, 5, 6}).to_vector());
}

TEST(Mixup, LambdaHasTheBetaDistribution) {
  const std::vector<std::pair<double, double (*)(double)>> distributions = {
      {0.5, [](double x) { return 2 / std::numbers::pi * std::asin(std::sqrt(x)); }},
      {1, [](double x) { return x; }},
      {2, [](double x) { return x * x * (3 - 2 * x); }},
      // Normal, with a deviation of 1 / sqrt(8 alpha).
      {5000, [](double x) { return std::erfc((0.5 - x) * 200 / std::numbers::sqrt2) / 2; }}};
  for (const auto& [alpha, share_below] : distributions) {
    const std::vector<float> lambdas = sorted_lambdas(alpha);
    const auto count = static_cast<double>(lambdas.size());
    double distance = 0;
    for (double rank = 0.5; const double lambda : lambdas)
      distance = std::max(distance, std::abs(share_below(lambda) - rank++ / count));
    EXPECT_LT(distance, 1.63 / std::sqrt(count)) << alpha;  // Kolmogorov and Smirnov, at 1%.
  }
}

TEST(Mixup, LambdaHasTheMomentsOfAnyAlpha) {
  for (const double alpha : {1e-320, 1e-3, 0.05, 0.2, 1e300}) {
    const Tensor lambdas = Tensor::from(sorted_lambdas(alpha));
    EXPECT_GE(min(lambdas).item(), 0) << alpha;
    EXPECT_LE(max(lambdas).item(), 1) << alpha;
    EXPECT_NEAR(mean(lambdas).item(), 0.5, 0.03) << alpha;
    EXPECT_NEAR(mean(pow(lambdas - 0.5, 2)).item(), 1 / (8 * alpha + 4), 0.006) << alpha;
  }
}

TEST(CutMix, PastesOneBoxAndCountsItsRealArea) {
  Rng rng(3);
  double total = 0;
  constexpr int draws = 300;
  for (int draw = 0; draw < draws; ++draw) {
    const Tensor images =
        noise({2, 2, 9, 14}, draw % 2 == 0 ? Layout::row_major : Layout::channels_last);
    const MixedBatch mixed = mix_batch(images, Tensor::arange(2), rng, {.cutmix_alpha = 1});
    const Tensor is_pasted = not_equal(mixed.images, images).select(0, 0).select(0, 0);
    const Marked box(is_pasted);
    ASSERT_TRUE(box.is_box_or_empty());
    ASSERT_FLOAT_EQ(mixed.lambda.item(), 1 - box.count / (9.0 * 14));
    ASSERT_EQ(mixed.images.to_vector(), where(is_pasted, partners_of(images), images).to_vector());
    total += mixed.lambda.item();
  }
  EXPECT_NEAR(total / draws, 0.74, 0.025);  // torchvision's mean at this size.
}

TEST(Mixing, TakesEitherMethodHalfOfTheTime) {
  const Tensor images =
      Tensor::arange(2).to(DType::float32).reshape({2, 1, 1, 1}).expand({2, 1, 4, 4});
  Rng rng(4);
  int blends = 0;
  for (int draw = 0; draw < 400; ++draw) {
    const MixedBatch mixed = mix_batch(images, Tensor::arange(2), rng, {1000, 1});
    const Tensor second = mixed.images.select(0, 1);
    ASSERT_NEAR(mean(second).item(), mixed.lambda.item(), 1e-6);
    blends += max(second).item() < 1 ? 1 : 0;
  }
  EXPECT_NEAR(blends, 200, 30);
}

TEST(Mixing, LeavesALoneSampleAndAnyBatchWithoutAnAlpha) {
  Rng rng;
  const Tensor lone = noise({1, 3, 4, 4});
  for (const MixOptions options : {MixOptions{1, 0}, {0, 1}}) {
    const MixedBatch mixed = mix_batch(lone, Tensor::from<int64_t>({7}), rng, options);
    EXPECT_LT(max(abs(mixed.images - lone)).item(), 1e-6);
    EXPECT_EQ(mixed.partner_labels.item(), 7);
  }
  const Tensor rows = noise({3, 5}, Layout::row_major).to(DType::bfloat16);
  const MixedBatch same = mix_batch(rows, rows, rng, {});
  EXPECT_EQ(same.lambda.item(), 1);
  EXPECT_EQ(same.images.dtype(), DType::bfloat16);
  EXPECT_EQ(same.images.to_vector(), rows.to_vector());
}

TEST(RandomErasing, BlanksOneBoxInEachChosenPicture) {
  constexpr int64_t count = 1000;
  const Tensor images = noise({count, 2, 8, 12});
  Rng rng(6);
  const Tensor erased = random_erasing(images, rng, {.probability = 0.7});
  EXPECT_TRUE(erased.is_contiguous(Layout::channels_last));
  const Tensor is_blank = equal(erased, 0).slice(1, 0, 1);
  EXPECT_EQ(erased.to_vector(), (images * (1 - is_blank)).to_vector());

  double boxes = 0;
  double area = 0;
  std::set<int64_t> tops;
  std::set<int64_t> rights;
  for (int64_t i = 0; i < count; ++i) {
    const Marked box(is_blank.select(0, i).select(0, 0));
    ASSERT_TRUE(box.is_box_or_empty());
    if (box.count == 0) continue;
    ASSERT_LT(box.bottom - box.top, 8);
    ++boxes;
    area += static_cast<double>(box.count);
    tops.insert(box.top);
    rights.insert(box.right);
  }
  EXPECT_NEAR(boxes, 700, 45);
  EXPECT_NEAR(area / boxes, 16.03, 1);  // torchvision's mean at this size.
  EXPECT_TRUE(tops.contains(0) && tops.contains(7) && rights.contains(1) && rights.contains(12));
}

TEST(RandomErasing, TakesItsShapeFromTheScaleAndTheRatio) {
  Rng rng;
  const Tensor erased =
      random_erasing(Tensor::ones({1, 1, 10, 20}), rng, {1, {0.08, 0.08}, {4, 4}});
  const Marked box(equal(erased, 0).reshape({10, 20}));
  EXPECT_EQ(Size2d(box.bottom - box.top, box.right - box.left), Size2d(8, 2));
}

TEST(RandomErasing, GivesUpAfterTenBoxes) {
  // A box fits if its side rounds to under 4, so if its area is under 12.25: one in ten does.
  const Tensor images = Tensor::ones({2000, 1, 4, 4});
  Rng rng(7);
  const Tensor erased = random_erasing(images, rng, {1, {(12.25 - 1.6) / 0.9 / 16, 1}, {1, 1}});
  EXPECT_NEAR(mean(min(erased, {1, 2, 3})).item(), std::pow(0.9, 10), 0.025);
  EXPECT_EQ(min(random_erasing(images, rng, {.probability = 0})).item(), 1);
}

TEST(BatchAugmentation, NamesWhatItCannotTake) {
  Rng rng;
  const Tensor images = noise({2, 1, 4, 4});
  const Tensor labels = Tensor::arange(2);
  const auto says = [](const char* text) { return ThrowsMessage<Error>(HasSubstr(text)); };
  EXPECT_THAT([&] { mix_batch(images, labels, rng, {-1}); }, says("at least 0, not -1"));
  EXPECT_THAT([&] { mix_batch(images, labels, rng, {1, NAN}); }, says("must be finite"));
  EXPECT_THAT([&] { mix_batch({}, labels, rng, {1}); }, says("undefined"));
  EXPECT_THAT([&] { mix_batch(images, Tensor::arange(3), rng, {1}); }, says("as many labels"));
  EXPECT_THAT([&] { mix_batch(images.flatten(1), labels, rng, {0, 1}); }, says("[N, C, H, W]"));
  EXPECT_THAT([&] { random_erasing(images, rng, {2}); }, says("from 0 to 1, not 2"));
  EXPECT_THAT([&] { random_erasing(images, rng, {1, {0.5, 0.1}}); }, says("0.5 to 0.1"));
  EXPECT_THAT([&] { random_erasing(images, rng, {.ratio = {0, 1}}); }, says("and 0 to 1"));
  EXPECT_THAT([&] { random_erasing(images.to(DType::uint8), rng); }, says("not uint8"));
}

}  // namespace
}  // namespace lockstep::data
