#pragma once

#include <cstdint>
#include <string_view>

#include "transport/transport.h"

namespace lockstep::dist::internal {

/// The transport for one call of a collective. This is the check that all ranks call the same.
///
/// Its channel is a hash of the call's number and description. So ranks that disagree never get
/// each other's data, and those that agree pay no extra message. The former just wait, and the
/// HeartbeatMonitor finds out why.
class CallTransport final : public Transport {
 public:
  CallTransport(Transport& transport, int64_t number, std::string_view operation)
      : transport_(transport), channel_(channel_of(number, operation)) {}

  std::unique_ptr<Transfer> send(Channel /*channel*/, const Message& message) override {
    return transport_.send(channel_, message);
  }
  std::unique_ptr<Transfer> receive(Channel /*channel*/, const Message& message) override {
    return transport_.receive(channel_, message);
  }
  bool shares_memory() const override { return transport_.shares_memory(); }
  std::span<std::byte> mailbox(int from, int to) override { return transport_.mailbox(from, to); }
  void abort() override { transport_.abort(); }

 private:
  /// FNV-1a, which unlike std::hash is the same in every build. The top bit keeps it apart from
  /// the named channels.
  static Channel channel_of(int64_t number, std::string_view operation) {
    constexpr uint64_t prime = 0x100000001b3;
    uint64_t hash = (0xcbf29ce484222325 ^ static_cast<uint64_t>(number)) * prime;
    for (const char letter : operation) hash = (hash ^ static_cast<uint8_t>(letter)) * prime;
    return static_cast<Channel>(hash | uint64_t{1} << 63);
  }

  Transport& transport_;
  Channel channel_;
};

}  // namespace lockstep::dist::internal
