#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::data {

// Integers of up to eight bytes.

inline uint64_t big_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

inline uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  }
  return value;
}

/// Reads the low `size` bytes of `value` as two's complement.
inline int64_t sign_extend(uint64_t value, size_t size) {
  if (size == 0) return 0;
  const size_t spare_bits = 64 - 8 * size;
  return static_cast<int64_t>(value << spare_bits) >> spare_bits;
}

}  // namespace lockstep::data
