#pragma once

#include <memory>

#include "lockstep/dist/process_group.h"

#include "transport/transport.h"

namespace lockstep::dist::internal {

/// A group whose collectives run, one after the other, on a thread of its own.
std::unique_ptr<ProcessGroup> make_transport_group(const Membership& membership,
                                                   std::unique_ptr<Transport> transport,
                                                   Seconds timeout);

}  // namespace lockstep::dist::internal
