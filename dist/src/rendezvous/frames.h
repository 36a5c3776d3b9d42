#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/internal/check.h"

/// Both stores write strings as frames: a 32-bit length, and then that many bytes.
namespace lockstep::dist::internal {

constexpr uint32_t max_frame_bytes = 1 << 20;

/// What a store's file and its connections start with.
constexpr std::string_view store_greeting = "lockstep rendezvous 1\n";

inline std::string make_frame(std::string_view payload) {
  const auto length = static_cast<uint32_t>(payload.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(payload);
}

/// Removes the first frame from `bytes` and returns its payload, unless it is incomplete.
inline std::optional<std::string> take_frame(std::string_view& bytes) {
  uint32_t length = 0;
  if (bytes.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, bytes.data(), sizeof(length));
  lockstep::internal::require(length <= max_frame_bytes,
                              "a rendezvous message claims {} bytes, over the limit of {}", length,
                              max_frame_bytes);
  if (bytes.size() - sizeof(length) < length) return std::nullopt;
  std::string payload(bytes.substr(sizeof(length), length));
  bytes.remove_prefix(sizeof(length) + length);
  return payload;
}

}  // namespace lockstep::dist::internal
