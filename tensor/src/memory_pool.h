#pragma once

#include <memory>

#include "allocator.h"

namespace lockstep::internal {

/// Memory that is borrowed from a device's allocator, and kept from all other tensors. It goes back
/// once the pool and its tensors are gone.
class MemoryPool {
 public:
  /// While one lives, this thread's new tensors on the pool's device come from the pool.
  class Scope {
   public:
    explicit Scope(const MemoryPool& pool);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    /// Whether a tensor that was made in this scope still lives.
    bool has_tensors() const { return allocator_.use_count() > 1; }

   private:
    friend class MemoryPool;

    Device device_;
    std::shared_ptr<CachingAllocator> allocator_;
    const Scope* outer_;
  };

  explicit MemoryPool(Device device);

  /// Where this thread's next tensor on `device` comes from. Null outside a scope.
  static std::shared_ptr<CachingAllocator> current(Device device);

 private:
  Device device_;
  std::shared_ptr<CachingAllocator> allocator_;
};

}  // namespace lockstep::internal
