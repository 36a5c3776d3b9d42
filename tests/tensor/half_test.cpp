#include "lockstep/tensor/half.h"

#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include <gtest/gtest.h>

#include "lockstep/tensor/tensor.h"

namespace lockstep {
namespace {

constexpr int patterns = 1 << 16;
constexpr int sign_bit = 1 << 15;

template <typename Type>
class Half : public ::testing::Test {
 protected:
  static constexpr int fraction_bits = std::same_as<Type, Float16> ? 10 : 7;
  static constexpr int bias = std::same_as<Type, Float16> ? 15 : 127;
  static constexpr int infinity_bits = (2 * bias + 1) << fraction_bits;

  static Type from_bits(int bits) { return std::bit_cast<Type>(static_cast<uint16_t>(bits)); }

  /// IEEE 754's definition for a positive pattern. Infinity comes out as the next power of two.
  static double value_of(int bits) {
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }

  /// Tensors convert with kernels of their own, so this checks both ways of rounding.
  static void expect_rounded(const std::vector<float>& values, const std::vector<int>& bits) {
    const std::vector<Type> in_bulk = Tensor::from(values).to_vector<Type>();
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(Type(values[i]).bits, bits[i]) << values[i];
      ASSERT_EQ(Type(-values[i]).bits, bits[i] | sign_bit) << -values[i];
      ASSERT_EQ(in_bulk[i].bits, bits[i]) << values[i];
    }
  }
};

using HalfTypes = ::testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(Half, HalfTypes);

TYPED_TEST(Half, EveryFinitePatternHasItsValue) {
  for (int bits = 0; bits < this->infinity_bits; ++bits) {
    ASSERT_EQ(static_cast<float>(this->from_bits(bits)), this->value_of(bits)) << bits;
  }
}

TYPED_TEST(Half, EveryPatternSurvivesARoundTripThroughFloat) {
  std::vector<TypeParam> all(patterns);
  for (int bits = 0; bits < patterns; ++bits) all[bits] = this->from_bits(bits);
  const std::vector<float> in_bulk = Tensor::from(all).to_vector();
  for (int bits = 0; bits < patterns; ++bits) {
    const bool is_nan = bits % sign_bit > this->infinity_bits;
    for (const float wide : {static_cast<float>(all[bits]), in_bulk[bits]}) {
      ASSERT_EQ(std::isnan(wide), is_nan) << bits;
      ASSERT_TRUE(is_nan || TypeParam(wide).bits == bits) << bits;
    }
  }
}

TYPED_TEST(Half, RoundsToNearestAndTiesToEvenBetweenEveryTwoNeighbours) {
  std::vector<float> values;
  std::vector<int> bits;
  for (int below = 0; below < this->infinity_bits; ++below) {
    const auto tie = static_cast<float>((this->value_of(below) + this->value_of(below + 1)) / 2);
    values.insert(values.end(), {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, HUGE_VALF)});
    bits.insert(bits.end(), {below, below + below % 2, below + 1});
  }
  this->expect_rounded(values, bits);
}

TYPED_TEST(Half, OverflowsToInfinityAndUnderflowsToZero) {
  using Limits = std::numeric_limits<float>;
  this->expect_rounded({Limits::infinity(), Limits::max(), Limits::denorm_min(), 0},
                       {this->infinity_bits, this->infinity_bits, 0, 0});
}

TYPED_TEST(Half, ANanStaysANanWhateverItsPayload) {
  for (const uint32_t nan : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFF800001U, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(std::bit_cast<float>(nan))))) << nan;
  }
}

}  // namespace
}  // namespace lockstep
