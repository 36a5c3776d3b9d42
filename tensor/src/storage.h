#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "backend.h"
#include "memory_pool.h"

namespace lockstep::internal {

/// One block of a device's memory, shared by the tensors that view it.
struct Storage {
  Storage(size_t size, Device where)
      : device(where),
        bytes(size),
        pool(MemoryPool::current(where)),
        allocator(pool ? *pool : backend_for(where).allocator()),
        address(allocator.allocate(size)) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { allocator.free(address); }

  const Device device;
  const size_t bytes;
  const std::shared_ptr<CachingAllocator> pool;
  CachingAllocator& allocator;
  std::byte* const address;
  std::atomic<uint64_t> version = 0;
};

}  // namespace lockstep::internal
