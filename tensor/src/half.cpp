#include "lockstep/tensor/half.h"

#include <bit>
#include <cmath>

namespace lockstep {
namespace {

constexpr uint32_t half_infinity = 0x7c00;
constexpr uint32_t half_quiet_nan = 0x7e00;
constexpr uint32_t half_smallest_normal = 0x0400;
constexpr uint32_t exponent_bias_difference = (127 - 15) << 23;
constexpr int dropped_mantissa_bits = 23 - 10;

/// Shifts right, to nearest with ties to even. A carry out of the mantissa raises the exponent.
uint32_t shift_rounded(uint32_t bits, int count) {
  const uint32_t odd = (bits >> count) & 1;
  return (bits + (1U << (count - 1)) - 1 + odd) >> count;
}

uint32_t encode_magnitude(float magnitude) {
  if (std::isnan(magnitude)) return half_quiet_nan;
  if (magnitude >= 65520.0F) return half_infinity;
  if (magnitude < 0x1p-14F) return static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  return shift_rounded(std::bit_cast<uint32_t>(magnitude) - exponent_bias_difference,
                       dropped_mantissa_bits);
}

float decode_magnitude(uint32_t bits) {
  if (bits < half_smallest_normal) return static_cast<float>(bits) * 0x1p-24F;
  if (bits >= half_infinity) return bits == half_infinity ? INFINITY : NAN;
  return std::bit_cast<float>((bits << dropped_mantissa_bits) + exponent_bias_difference);
}

}  // namespace

Float16::Float16(float value)
    : bits(static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) |
                                 encode_magnitude(std::abs(value)))) {}

Float16::operator float() const {
  const float magnitude = decode_magnitude(bits & 0x7fffU);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value)
    : bits(static_cast<uint16_t>(
          std::isnan(value) ? 0x7fc0 : shift_rounded(std::bit_cast<uint32_t>(value), 16))) {}

BFloat16::operator float() const {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

}  // namespace lockstep
