#pragma once

#include <memory>

#include "lockstep/dist/process_group.h"

namespace lockstep::dist::internal {

/// Lets a group for CPU tensors carry those of a GPU too, by copying them to the host and back.
/// The host waits for the GPU at each copy.
std::unique_ptr<ProcessGroup> make_staged_group(const Membership& membership,
                                                std::unique_ptr<ProcessGroup> host);

}  // namespace lockstep::dist::internal
