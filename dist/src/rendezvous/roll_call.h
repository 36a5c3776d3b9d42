#pragma once

#include <string>
#include <vector>

#include "rendezvous/settings.h"
#include "rendezvous/store.h"

namespace lockstep::dist::internal {

/// What a rank tells the others about itself.
struct Introduction {
  std::string machine;         ///< Equal for ranks that share their cores.
  std::string network;         ///< Equal for ranks that share their loopback interface.
  std::string server_address;  ///< See Store::server_address().
};

/// Signs this rank in, and waits until all have signed. Returns their introductions, by rank.
std::vector<Introduction> call_roll(Store& store, const Identity& identity,
                                    const Deadline& deadline, const WaitNotice& notice);

}  // namespace lockstep::dist::internal
