#pragma once

#include <memory>
#include <stop_token>

#include "lockstep/dist/process_group.h"

#include "transport/transport.h"

namespace lockstep::dist::internal {

/// Whether LOCKSTEP_SHARED_MEMORY allows it.
bool is_shared_memory_allowed();

/// For ranks that are all on one machine, and all call this. If each `is_willing` and able, their
/// collectives go through shared memory from here on. Else the result is `network`, which carries
/// the other messages in any case.
std::unique_ptr<Transport> try_shared_memory(std::unique_ptr<Transport> network,
                                             const Membership& membership, bool is_willing,
                                             const Deadline& deadline,
                                             const std::stop_token& failure);

}  // namespace lockstep::dist::internal
