#include "lockstep/data/transforms.h"

#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "data/fixtures.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using Pixels = std::vector<uint8_t>;

/// Of a random size, and in turn planar, channels-last, or with gaps.
Tensor random_picture(uint64_t seed) {
  Rng rng(seed);
  const Shape shape{1 + rng.below(4), 1 + rng.below(7), 1 + rng.below(7)};
  Tensor batch = random_pictures(1, shape, 1, seed).to_dataset().images();
  if (seed % 3 == 1) batch = batch.contiguous(Layout::channels_last);
  if (seed % 3 == 2) batch = batch.slice(3, 0, shape[2], 2);
  return batch.select(0, 0);
}

/// Takes pixel (y, x) of the result from (top + y, left + step * x), or black.
Pixels window(const Tensor& picture, Size2d size, int64_t top, int64_t left, int64_t step = 1) {
  const Pixels pixels = picture.to_vector<uint8_t>();
  const int64_t height = picture.size(1);
  const int64_t width = picture.size(2);
  Pixels result;
  for (int64_t c = 0; c < picture.size(0); ++c) {
    for (int64_t y = top; y < top + size.height; ++y) {
      for (int64_t x = left; x != left + step * size.width; x += step) {
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        result.push_back(inside ? pixels[(c * height + y) * width + x] : 0);
      }
    }
  }
  return result;
}

TEST(RandomCrop, MatchesAPlainReference) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Tensor picture = random_picture(seed);
    Rng rng(seed + 1000);
    const Size2d padding(rng.below(5), rng.below(5));
    const Size2d padded(picture.size(1) + 2 * padding.height, picture.size(2) + 2 * padding.width);
    const Size2d size(1 + rng.below(padded.height), 1 + rng.below(padded.width));

    Rng twin = rng;
    const int64_t top = twin.below(padded.height - size.height + 1) - padding.height;
    const int64_t left = twin.below(padded.width - size.width + 1) - padding.width;
    const Tensor result = data::random_crop(size, padding)(picture, rng);
    ASSERT_EQ(result.shape(), (Shape{picture.size(0), size.height, size.width}));
    ASSERT_EQ(result.to_vector<uint8_t>(), window(picture, size, top, left)) << "seed " << seed;
  }
}

TEST(RandomCrop, ReachesEveryPlace) {
  const Tensor picture = random_cifar(1).to_dataset().get(0).image;
  const data::Transform crop = data::random_crop(32, 2);
  Rng rng;
  std::set<Pixels> seen;
  for (int i = 0; i < 400; ++i) seen.insert(crop(picture, rng).to_vector<uint8_t>());
  EXPECT_EQ(seen.size(), 25);
}

TEST(RandomHorizontalFlip, MirrorsAndLeavesItsArgumentAlone) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Tensor picture = random_picture(seed);
    const Pixels before = picture.to_vector<uint8_t>();
    const Size2d size(picture.size(1), picture.size(2));
    Rng rng;
    EXPECT_EQ(data::random_horizontal_flip(1)(picture, rng).to_vector<uint8_t>(),
              window(picture, size, 0, size.width - 1, -1));
    EXPECT_EQ(data::random_horizontal_flip(0)(picture, rng).to_vector<uint8_t>(), before);
  }
}

TEST(RandomHorizontalFlip, KeepsToItsProbability) {
  const Tensor picture = Tensor::from<uint8_t>({0, 1}, {1, 1, 2});
  const data::Transform flip = data::random_horizontal_flip(0.25);
  Rng rng;
  int flips = 0;
  for (int i = 0; i < 4000; ++i) flips += flip(picture, rng).to_vector<uint8_t>()[0];
  EXPECT_NEAR(flips, 1000, 100);
}

TEST(Compose, AppliesInOrderWithOneGenerator) {
  const Tensor picture = random_cifar(1).to_dataset().get(0).image;
  const data::Transform first = data::random_crop(20, 4);
  const data::Transform second = data::random_crop(9);
  Rng rng(3);
  Rng twin(3);
  EXPECT_EQ(data::compose({first, second})(picture, rng).to_vector<uint8_t>(),
            second(first(picture, twin), twin).to_vector<uint8_t>());
}

TEST(Transforms, RefuseBadArguments) {
  Rng rng;
  const Tensor small = Tensor::zeros({1, 4, 4}, {.dtype = DType::uint8});
  EXPECT_THAT(error_from([&] { data::random_crop(7, 1)(small, rng); }),
              HasSubstr("cannot cut 7 x 7 from a picture [1, 4, 4]"));
  EXPECT_THAT(error_from([&] { data::random_horizontal_flip()(Tensor::zeros({4}), rng); }),
              HasSubstr("not float32 [4]"));
  EXPECT_THAT(error_from([] { data::random_crop(0); }), HasSubstr("positive size"));
  EXPECT_THAT(error_from([] { data::random_horizontal_flip(1.5); }), HasSubstr("not 1.5"));
  EXPECT_THAT(error_from([] { data::compose({data::Transform()}); }), HasSubstr("0 is empty"));
}

}  // namespace
}  // namespace lockstep::testing
