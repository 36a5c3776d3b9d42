#pragma once

#include <array>
#include <cstdint>

namespace lockstep::internal {

/// What a block of random bits is for. Each purpose has its own counters.
enum class RandomPurpose : uint32_t { draw, fork, element };

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
constexpr std::array<uint32_t, 4> philox(uint64_t key, uint64_t counter, RandomPurpose purpose) {
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32); };
  std::array<uint32_t, 4> words = {low(counter), high(counter), static_cast<uint32_t>(purpose), 0};
  uint32_t key_low = low(key);
  uint32_t key_high = high(key);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ key_low, low(second), high(first) ^ words[3] ^ key_high,
             low(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return words;
}

}  // namespace lockstep::internal
