#pragma once

#include <memory>
#include <stop_token>

#include "lockstep/dist/process_group.h"

#include "transport/transport.h"

namespace lockstep::dist::internal {

/// Whether LOCKSTEP_SHARED_MEMORY allows it.
bool is_shared_memory_allowed();

/// All ranks call this. Where the consecutive ranks of a machine are all willing and able, what
/// collectives send among them goes through shared memory from here on. `network` carries the rest.
std::unique_ptr<Transport> try_shared_memory(std::unique_ptr<Transport> network,
                                             const Membership& membership, const Deadline& deadline,
                                             const std::stop_token& failure);

}  // namespace lockstep::dist::internal
