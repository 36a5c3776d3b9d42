#pragma once

#include <string>
#include <vector>

#include "lockstep/internal/cores.h"

#include "rendezvous/settings.h"
#include "rendezvous/store.h"

namespace lockstep::dist::internal {

/// What a rank tells the others about itself.
struct HostInfo {
  std::string machine;         ///< Equal for ranks that share their cores.
  std::string network;         ///< Equal for ranks that share their loopback interface.
  std::string server_address;  ///< See Store::server_address().
  lockstep::internal::CoreLimits cores;
};

/// Adds this rank to the store, and waits until all are there. Returns their hosts, by rank.
std::vector<HostInfo> join_rendezvous(Store& store, const Identity& identity,
                                      const Deadline& deadline, const WaitNotice& notice);

}  // namespace lockstep::dist::internal
