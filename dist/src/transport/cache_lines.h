#pragma once

#include <cstddef>

namespace lockstep::dist::internal {

constexpr size_t cache_line = 64;

/// For a pass over an array, which is now at this block. The processor's own prefetching does not
/// reach far enough for lines that come from another core. Past the array's end it does no harm.
inline void prefetch_after(const void* block, size_t bytes) {
  constexpr size_t distance = 2048;
  for (size_t offset = 0; offset < bytes; offset += cache_line)
    __builtin_prefetch(static_cast<const std::byte*>(block) + distance + offset);
}

}  // namespace lockstep::dist::internal
