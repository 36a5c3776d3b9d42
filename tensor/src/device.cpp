#include "lockstep/tensor/device.h"

#include "lockstep/internal/check.h"

#include "backend.h"

namespace lockstep {

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

void synchronize(Device device) {
  internal::backend_for(device).synchronize();
}

MemoryStats memory_stats(Device device) {
  return internal::backend_for(device).allocator().stats();
}

void release_cached_memory(Device device) {
  internal::backend_for(device).allocator().release_cached();
}

}  // namespace lockstep
