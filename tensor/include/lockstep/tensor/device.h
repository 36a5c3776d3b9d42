#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace lockstep {

/// Where a tensor lives and its operations run.
struct Device {
  enum class Kind { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }

  friend bool operator==(Device, Device) = default;
};

std::string to_string(Device device);

/// Waits for all work queued on the device.
void synchronize(Device device);

/// The state of a device's caching allocator.
struct MemoryStats {
  size_t used_bytes = 0;           ///< Held by live tensors.
  size_t peak_used_bytes = 0;      ///< The most that live tensors ever held.
  size_t reserved_bytes = 0;       ///< Taken from the system: used, or cached for reuse.
  int64_t system_allocations = 0;  ///< How often the system was asked. Constant once warm.
};

MemoryStats memory_stats(Device device = {});

/// Returns to the system whatever cached memory it can.
void release_cached_memory(Device device = {});

}  // namespace lockstep
