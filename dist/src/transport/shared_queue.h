#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "deadline.h"
#include "transport/cache_lines.h"

/// What processes put in shared memory. Zeroed bytes are the starting state of each.
namespace lockstep::dist::internal {

/// Lets one thread sleep until another process has news for it.
class alignas(cache_line) Doorbell {
 public:
  uint32_t rings() const { return rings_; }
  void ring();
  /// Returns when rings() is no longer `last_seen`, at the deadline, or for no reason.
  void wait(uint32_t last_seen, const Deadline& deadline);

 private:
  std::atomic<uint32_t> rings_;
  std::atomic<bool> is_asleep_;
};

/// A ring buffer with one writer and one reader. Neither ever waits.
class ByteQueue {
 public:
  static constexpr size_t header_bytes = 2 * cache_line;

  ByteQueue(std::byte* memory, size_t capacity);

  // Both return how many bytes they moved.
  size_t write_some(std::span<const std::byte> bytes);
  size_t read_some(std::span<std::byte> bytes);

 private:
  std::atomic_ref<uint64_t> written_;
  std::atomic_ref<uint64_t> read_;
  std::span<std::byte> ring_;
};

}  // namespace lockstep::dist::internal
