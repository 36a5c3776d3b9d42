#pragma once

#include <memory>

#include "allocator.h"

namespace lockstep::internal {

/// Memory that is borrowed from a device's allocator, and kept from all other tensors. It goes back
/// with the pool, but for the segments of tensors that live on.
class MemoryPool {
 public:
  /// While one lives, this thread's new tensors on the pool's device come from the pool.
  class Scope {
   public:
    explicit Scope(const MemoryPool& pool);
    /// Without a pool: the tensors come from the device as usual, and are only counted.
    explicit Scope(Device device);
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
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool() { allocator_->release_cached(); }

  /// Where this thread's next tensor on `device` comes from. Null outside a scope.
  static std::shared_ptr<CachingAllocator> current(Device device);

 private:
  Device device_;
  std::shared_ptr<CachingAllocator> allocator_;
};

}  // namespace lockstep::internal
