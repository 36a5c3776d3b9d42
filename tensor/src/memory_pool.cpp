#include "memory_pool.h"

#include <utility>

#include "backend.h"

namespace lockstep::internal {
namespace {

thread_local const MemoryPool::Scope* innermost_scope = nullptr;

SystemMemory borrowed_from(CachingAllocator& lender) {
  // Small enough to fit in the gaps that the lender has cached.
  constexpr size_t segment_bytes = size_t{16} << 20;
  // `acquire` throws instead of returning null, or the pool would give back the free segments,
  // which a graph still uses.
  return {.acquire = [&lender](size_t bytes) { return lender.allocate(bytes); },
          .release = [&lender](std::byte* address, size_t) { lender.free(address); },
          .segment_bytes = segment_bytes};
}

void give_back(CachingAllocator* allocator) {
  allocator->release_cached();
  delete allocator;
}

}  // namespace

MemoryPool::MemoryPool(Device device)
    : device_(device),
      allocator_(new CachingAllocator(borrowed_from(backend_for(device).allocator())), give_back) {}

std::shared_ptr<CachingAllocator> MemoryPool::current(Device device) {
  const Scope* scope = innermost_scope;
  return scope != nullptr && scope->device_ == device ? scope->allocator_ : nullptr;
}

// The scope's pointer has a use count of its own, which so counts its tensors.
MemoryPool::Scope::Scope(const MemoryPool& pool)
    : device_(pool.device_),
      allocator_(std::make_shared<std::shared_ptr<CachingAllocator>>(pool.allocator_),
                 pool.allocator_.get()),
      outer_(std::exchange(innermost_scope, this)) {}

MemoryPool::Scope::Scope(Device device)
    : device_(device),
      allocator_(&backend_for(device).allocator(), [](CachingAllocator*) {}),
      outer_(std::exchange(innermost_scope, this)) {}

MemoryPool::Scope::~Scope() {
  innermost_scope = outer_;
}

}  // namespace lockstep::internal
