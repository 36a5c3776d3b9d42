#pragma once

#include "lockstep/dist/process_group.h"

#include "transport/plan.h"
#include "transport/transport.h"

namespace lockstep::dist::internal {

/// This rank's messages in a collective that moves a tensor.
Plan plan_collective(const Operation& operation, const Membership& self, bool shares_memory);

/// Runs this rank's part of a collective to its end.
void run_collective(const Operation& operation, const Membership& membership, Transport& transport,
                    const Deadline& deadline);

/// Returns when every other rank has called it too, on the same channel.
void run_barrier(Channel channel, const Membership& membership, Transport& transport,
                 const Deadline& deadline);

}  // namespace lockstep::dist::internal
