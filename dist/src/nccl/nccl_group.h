#pragma once

#include <memory>
#include <string>

#include "lockstep/dist/process_group.h"

#include "transport/transport_group.h"

namespace lockstep::dist::internal {

/// Empty if NCCL can be loaded.
std::string why_no_nccl();

/// A collective. The result runs collectives on its GPU's tensors over NCCL, and leaves all else to
/// `host`. `control_plane` is that group's: it checks the calls and names a rank at fault, which
/// NCCL cannot.
std::unique_ptr<ProcessGroup> make_nccl_group(std::unique_ptr<ProcessGroup> host,
                                              ControlPlane& control_plane, Seconds timeout);

}  // namespace lockstep::dist::internal
