#include "lockstep/internal/elementary.h"

namespace lockstep::internal::elementary {
namespace {

/// A number of twice a double's precision, as a sum.
struct DoubleDouble {
  double high;
  double low = 0;
};

/// Veltkamp's split into halves of 26 bits, whose products are exact.
DoubleDouble halves_of(double x) {
  const double scaled = x * (0x1p27 + 1);
  const double high = scaled - (scaled - x);
  return {high, x - high};
}

/// Dekker's product, of two powers of one number.
DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
  const double product = a.high * b.high;
  // The split would overflow, or a zero lose its sign.
  if (!std::isnormal(product) || std::abs(product) > 0x1p990) return {product};
  const DoubleDouble x = halves_of(a.high);
  const DoubleDouble y = halves_of(b.high);
  const double lost = x.high * y.high - product + x.high * y.low + x.low * y.high + x.low * y.low;
  const double rest = lost + (a.high * b.low + a.low * b.high);
  const double high = product + rest;
  return {high, rest - (high - product)};
}

}  // namespace

// Each squaring doubles the error so far, which is why plain doubles do not do.
double pow(double x, int64_t n) {
  DoubleDouble result{1};
  DoubleDouble square{x};
  for (int64_t rest = n; rest != 0; rest /= 2) {
    if (rest % 2 != 0) result = result * square;
    square = square * square;
  }
  return n < 0 ? 1 / result.high : result.high;
}

SinCos sin_cos_pi(double x) {
  using namespace detail;
  constexpr auto sin_series = inverse_factorials<double, 8>(3, 2);
  constexpr auto cos_series = inverse_factorials<double, 8>(2, 2);
  constexpr double rounder = Format<double>::rounder;
  if (std::abs(x) > 0x1p49) x = std::fmod(x, 2);

  // So many quarter turns, and an angle within an eighth of a turn.
  const double rounded = 2 * x + rounder;
  const uint64_t quarters = bits_of(rounded);
  const double angle = (x - (rounded - rounder) / 2) * std::numbers::pi;
  const double z = -angle * angle;
  const double sin = angle + angle * z * polynomial(sin_series, z);
  const double cos = 1 + z * polynomial(cos_series, z);
  const std::array sines = {sin, cos, -sin, -cos};
  return {sines[quarters % 4], sines[(quarters + 1) % 4]};
}

}  // namespace lockstep::internal::elementary
