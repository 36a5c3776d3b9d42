#include "lockstep/tensor/random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <set>
#include <vector>

#include <gtest/gtest.h>

namespace lockstep {
namespace {

constexpr int samples = 50'000;

/// Kolmogorov and Smirnov's test, which a true sample fails once in a thousand.
void expect_distribution(std::vector<float> values, const std::function<double(double)>& cdf) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double distance = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    distance = std::max(distance, std::abs(cdf(values[i]) - static_cast<double>(i) / count));
  }
  EXPECT_LT(distance, 1.95 / std::sqrt(count));
}

void expect_uniform(const std::vector<float>& values) {
  EXPECT_GE(std::ranges::min(values), 0);
  EXPECT_LT(std::ranges::max(values), 1);
  expect_distribution(values, [](double x) { return x; });
}

void expect_normal(const std::vector<float>& values) {
  expect_distribution(values, [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; });
}

std::vector<float> draw(const std::function<double()>& next) {
  std::vector<float> values(samples);
  for (float& value : values) value = static_cast<float>(next());
  return values;
}

TEST(Rng, StartsWithThePublishedPhiloxBlock) {
  // Philox4x32-10 turns a zero key and counter into 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
  EXPECT_EQ(Rng(0).next(), 0xe169c58d6627e8d5U);
}

TEST(Rng, ACopyRepeatsTheSequence) {
  Rng rng(7);
  rng.next();
  Rng copy = rng;
  for (int i = 0; i < 9; ++i) EXPECT_EQ(rng.next(), copy.next());
}

TEST(Rng, AForkDoesNotDependOnDrawsNorDisturbThem) {
  Rng used(7);
  Rng twin(7);
  EXPECT_EQ(used.next(), twin.next());
  EXPECT_EQ(used.fork(3).next(), Rng(7).fork(3).next());
  EXPECT_EQ(used.next(), twin.next());
}

TEST(Rng, SeedsAndForksShareNoNumber) {
  std::set<uint64_t> seen;
  const auto is_fresh = [&](Rng rng) {
    return seen.insert(rng.next()).second && seen.insert(rng.next()).second &&
           seen.insert(rng.next()).second;
  };
  constexpr std::array<uint64_t, 6> names{0, 1, 2, 3, uint64_t{1} << 32, UINT64_MAX};
  for (const uint64_t seed : names) {
    EXPECT_TRUE(is_fresh(Rng(seed)));
    for (const uint64_t outer : names) {
      EXPECT_TRUE(is_fresh(Rng(seed).fork(outer)));
      for (const uint64_t inner : names) EXPECT_TRUE(is_fresh(Rng(seed).fork(outer).fork(inner)));
    }
  }
}

TEST(Rng, IsUniformAlongOneSequenceAndAcrossForks) {
  Rng rng(1);
  expect_uniform(draw([&] { return rng.uniform(); }));
  uint64_t name = 0;
  expect_uniform(draw([&] { return rng.fork(name++).uniform(); }));
}

TEST(Rng, BelowFavoursNoValue) {
  Rng rng(2);
  std::array<int, 5> counts{};
  for (int i = 0; i < samples; ++i) ++counts.at(rng.below(5));
  for (const int count : counts) EXPECT_NEAR(count, samples / 5.0, 400);
  EXPECT_EQ(rng.below(1), 0);

  // A plain remainder would favour the lower two thirds.
  constexpr int64_t huge = int64_t{3} << 61;
  expect_uniform(
      draw([&] { return static_cast<double>(rng.below(huge)) / static_cast<double>(huge); }));
}

TEST(RandomTensors, HaveTheirDistributions) {
  Rng rng(3);
  expect_uniform(rand({samples}, rng).to_vector());
  expect_normal(randn({samples}, rng).to_vector());
}

TEST(RandomTensors, NeighboursAreIndependent) {
  Rng rng(4);
  const std::vector<float> values = randn({2 * int64_t{samples}}, rng).to_vector();
  size_t i = 0;
  expect_normal(draw([&] {
    i += 2;
    return (values[i - 2] + values[i - 1]) / std::numbers::sqrt2;
  }));
}

TEST(RandomTensors, DependOnTheIndexAloneNotOnShapeLayoutOrType) {
  for (const auto random : {rand, randn}) {
    const auto from_seed = [&](const Shape& shape, const TensorOptions& options = {}) {
      Rng rng(5);
      return random(shape, rng, options);
    };
    const Tensor flat = from_seed({200}).slice(0, 0, 90);
    const Tensor last = from_seed({2, 3, 3, 5}, {.layout = Layout::channels_last});
    EXPECT_TRUE(last.is_contiguous(Layout::channels_last));
    EXPECT_EQ(last.to_vector(), flat.to_vector());
    EXPECT_EQ(from_seed({90}, {.dtype = DType::bfloat16}).to_vector(),
              flat.to(DType::bfloat16).to_vector());
  }
}

TEST(RandomTensors, NeverRepeatEarlierDraws) {
  Rng rng(6);
  std::set<float> seen;
  for (const int64_t count : {1, 3, 4, 5, 17}) {
    for (const float value : rand({count}, rng).to_vector()) EXPECT_TRUE(seen.insert(value).second);
  }
}

}  // namespace
}  // namespace lockstep
