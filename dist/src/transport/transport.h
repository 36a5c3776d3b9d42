#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "deadline.h"

namespace lockstep::dist::internal {

/// Messages to a peer arrive in order within a channel. Any other number is a channel too, for
/// one collective. Collectives may wait for each other, but the last two channels wait for none.
enum class Channel : uint64_t { collective, point_to_point, shutdown };

struct Message {
  int peer;
  std::span<std::byte> bytes;
};

/// A message on its way.
class Transfer {
 public:
  virtual ~Transfer() = default;

  /// Call it once. Throws an Error that names the peer.
  virtual void wait(const Deadline& deadline) = 0;
};

/// Moves bytes between the memory of two ranks. All collectives are built on this.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual std::unique_ptr<Transfer> send(Channel channel, const Message& message) = 0;
  virtual std::unique_ptr<Transfer> receive(Channel channel, const Message& message) = 0;

  /// Among all ranks.
  virtual bool shares_memory() const { return false; }
  /// If it does: memory that both ranks can read and write. All mailboxes have one size.
  virtual std::span<std::byte> mailbox(int /*from*/, int /*to*/) { return {}; }

  /// From any thread: makes every wait look at its deadline again, which has moved.
  virtual void refresh_deadlines() {}

  /// From any thread: makes every wait, now or later, throw.
  virtual void abort() = 0;
};

}  // namespace lockstep::dist::internal
