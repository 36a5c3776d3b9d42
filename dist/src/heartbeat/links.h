#pragma once

#include <string>
#include <vector>

#include "rendezvous/settings.h"
#include "rendezvous/socket.h"

namespace lockstep::dist::internal {

/// A connection that carries frames, and never waits.
struct Link {
  int peer = 0;
  Socket socket{};
  std::string inbox{};
  std::string outbox{};
};

/// Connects every rank to rank 0, which listens at its `address` until all have come. Returns this
/// rank's links, by peer.
std::vector<Link> link_to_rank_zero(const Identity& identity, const std::string& address,
                                    Store& store, const Deadline& deadline,
                                    const WaitNotice& notice);

}  // namespace lockstep::dist::internal
