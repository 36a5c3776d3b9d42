#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep::testing {

/// The bytes of the tensors whose addresses are among a kernel's arguments, each tensor once. Call
/// it on the thread that launches the kernel.
int64_t tensor_bytes_in(std::span<const std::byte> arguments);

}  // namespace lockstep::testing
