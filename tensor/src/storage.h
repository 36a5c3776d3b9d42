#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "backend.h"

namespace lockstep::internal {

/// One block of a device's memory, shared by the tensors that view it.
struct Storage {
  Storage(size_t size, Device where)
      : device(where), bytes(size), address(backend_for(where).allocator().allocate(size)) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { backend_for(device).allocator().free(address); }

  const Device device;
  const size_t bytes;
  std::byte* const address;
  std::atomic<uint64_t> version = 0;
};

}  // namespace lockstep::internal
