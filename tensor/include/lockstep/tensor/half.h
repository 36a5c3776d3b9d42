#pragma once

#include <cstdint>

namespace lockstep {

/// IEEE 754 binary16. A storage type: arithmetic happens in float. Rounds to nearest, ties to even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;

  uint16_t bits;
};

/// The upper half of a float: the same range, with 8 bits of precision. Rounds like Float16.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;

  uint16_t bits;
};

}  // namespace lockstep
