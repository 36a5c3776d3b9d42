#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/internal/check.h"

/// All that ranks tell each other outside Gloo is made of frames: a 32-bit length, and then that
/// many bytes. The parsers are pure functions, and throw an Error on bytes that make no sense.
namespace lockstep::dist::internal {

constexpr uint32_t max_frame_bytes = 1 << 20;
/// From a connection that has yet to prove that it is one of ours.
constexpr uint32_t max_untrusted_frame_bytes = 256;

/// What a store's file and its connections start with. The number is the version of everything
/// that ranks say to each other, collectives included.
constexpr std::string_view store_greeting = "lockstep rendezvous 4\n";

/// The version in the greeting that `bytes` start with, if they do.
inline std::optional<int> version_in_greeting(std::string_view bytes) {
  constexpr std::string_view words = store_greeting.substr(0, store_greeting.rfind(' ') + 1);
  if (!bytes.starts_with(words)) return std::nullopt;
  int version = 0;
  const auto [end, error] = std::from_chars(bytes.begin() + words.size(), bytes.end(), version);
  if (error != std::errc() || end == bytes.end() || *end != '\n') return std::nullopt;
  return version;
}

/// Refuses a greeting of another version. `peer` is whoever wrote it.
inline void require_our_version(std::string_view greeting, std::string_view peer) {
  if (greeting.starts_with(store_greeting)) return;
  lockstep::internal::reject(
      "{} speaks version {} of Lockstep's protocol, but this rank version {}; run the same release "
      "on all ranks",
      peer, version_in_greeting(greeting).value_or(0),
      version_in_greeting(store_greeting).value_or(0));
}

inline std::string make_frame(std::string_view payload) {
  const auto length = static_cast<uint32_t>(payload.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(payload);
}

/// Removes the first frame from `bytes` and returns its payload, unless it is incomplete.
inline std::optional<std::string> take_frame(std::string_view& bytes,
                                             uint32_t limit = max_frame_bytes) {
  uint32_t length = 0;
  if (bytes.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, bytes.data(), sizeof(length));
  lockstep::internal::require(
      length <= limit, "a rendezvous message claims {} bytes, over the limit of {}", length, limit);
  if (bytes.size() - sizeof(length) < length) return std::nullopt;
  std::string payload(bytes.substr(sizeof(length), length));
  bytes.remove_prefix(sizeof(length) + length);
  return payload;
}

/// The same for a buffer that is filled as bytes arrive.
inline std::optional<std::string> pop_frame(std::string& inbox, uint32_t limit = max_frame_bytes) {
  std::string_view unread = inbox;
  auto payload = take_frame(unread, limit);
  inbox.erase(0, inbox.size() - unread.size());
  return payload;
}

/// A record is a frame for each of its fields.
inline std::string pack(std::initializer_list<std::string_view> fields) {
  std::string bytes;
  for (const std::string_view field : fields) bytes += make_frame(field);
  return bytes;
}

/// Removes a record from the front of `bytes`.
template <size_t Fields>
std::array<std::string, Fields> take_record(std::string_view& bytes) {
  std::array<std::string, Fields> fields;
  for (std::string& field : fields) {
    auto payload = take_frame(bytes);
    if (!payload) lockstep::internal::fail("a rendezvous message is cut short");
    field = std::move(*payload);
  }
  return fields;
}

template <size_t Fields>
std::array<std::string, Fields> unpack(std::string_view bytes) {
  return take_record<Fields>(bytes);
}

inline int64_t parse_count(std::string_view field) {
  int64_t count = -1;
  const char* end = std::from_chars(field.begin(), field.end(), count).ptr;
  lockstep::internal::require(count >= 0 && end == field.end(),
                              "a rendezvous message lacks a number");
  return count;
}

}  // namespace lockstep::dist::internal
