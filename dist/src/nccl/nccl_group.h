#pragma once

#include <memory>
#include <string>

#include "lockstep/dist/process_group.h"

#include "transport/transport.h"

namespace lockstep::dist::internal {

/// Empty if NCCL can be loaded.
std::string why_no_nccl();

/// A collective. The result runs collectives on its GPU's tensors over NCCL, and leaves all else to
/// `host`. `connections` are that group's: they tell when a peer has gone, which NCCL may not.
std::unique_ptr<ProcessGroup> make_nccl_group(std::unique_ptr<ProcessGroup> host,
                                              Transport& connections, Seconds timeout);

}  // namespace lockstep::dist::internal
