#include "transport/shared_queue.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>
#include <thread>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace lockstep::dist::internal {
namespace {

using namespace std::chrono_literals;

/// Ranks in step arrive about this close to each other, and waking a core takes long.
constexpr auto time_before_sleep = 300us;

/// The reader can start on the first part of a message while the next is written.
constexpr size_t most_bytes_at_once = size_t{64} << 10;

}  // namespace

// std::atomic's own wait and notify do not reach other processes.

void Doorbell::ring() {
  ++rings_;
  if (is_asleep_) syscall(SYS_futex, &rings_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void Doorbell::wait(uint32_t last_seen, const Deadline& deadline) {
  const auto spin_end = std::chrono::steady_clock::now() + time_before_sleep;
  while (rings_ == last_seen && std::chrono::steady_clock::now() < spin_end)
    std::this_thread::yield();
  if (rings_ != last_seen) return;

  const std::chrono::nanoseconds left = deadline.remaining();
  const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
  is_asleep_ = true;
  syscall(SYS_futex, &rings_, FUTEX_WAIT, last_seen, &timeout, nullptr, 0);
  is_asleep_ = false;
}

ByteQueue::ByteQueue(std::byte* memory, size_t capacity)
    : written_(*reinterpret_cast<uint64_t*>(memory)),
      read_(*reinterpret_cast<uint64_t*>(memory + cache_line)),
      ring_(memory + header_bytes, capacity) {}

size_t ByteQueue::write_some(std::span<const std::byte> bytes) {
  const uint64_t written = written_;
  const std::span<std::byte> until_end = ring_.subspan(written % ring_.size());
  const size_t room = ring_.size() - (written - read_);
  const size_t count = std::min({bytes.size(), until_end.size(), room, most_bytes_at_once});
  if (count == 0) return 0;
  std::memcpy(until_end.data(), bytes.data(), count);
  written_ = written + count;
  return count;
}

size_t ByteQueue::read_some(std::span<std::byte> bytes) {
  const uint64_t read = read_;
  const std::span<const std::byte> until_end = ring_.subspan(read % ring_.size());
  const size_t waiting = written_ - read;
  const size_t count = std::min({bytes.size(), until_end.size(), waiting, most_bytes_at_once});
  if (count == 0) return 0;
  std::memcpy(bytes.data(), until_end.data(), count);
  read_ = read + count;
  return count;
}

}  // namespace lockstep::dist::internal
