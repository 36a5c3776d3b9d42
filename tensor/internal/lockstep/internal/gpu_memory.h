#pragma once

#include <cstddef>

#include "lockstep/tensor/device.h"

namespace lockstep::internal {

/// The memory that no process has taken.
size_t free_gpu_bytes(Device gpu);

}  // namespace lockstep::internal
