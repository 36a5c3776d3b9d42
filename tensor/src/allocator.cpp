#include "allocator.h"

#include <algorithm>
#include <iterator>

#include "lockstep/internal/check.h"

namespace lockstep::internal {

std::byte* CachingAllocator::allocate(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  if (system_.segment_bytes > 0) bytes = (bytes + alignment - 1) / alignment * alignment;

  const std::scoped_lock lock(mutex_);
  auto& [address, block] = *take_free_block(bytes);
  if (const size_t rest = block.bytes - bytes; rest > 0) {
    blocks_[address + bytes] = {.bytes = rest, .starts_segment = false, .used = false};
    free_by_size_.emplace(rest, address + bytes);
  }
  block.bytes = bytes;
  block.used = true;
  stats_.used_bytes += bytes;
  stats_.peak_used_bytes = std::max(stats_.peak_used_bytes, stats_.used_bytes);
  return address;
}

void CachingAllocator::free(std::byte* address) {
  const std::scoped_lock lock(mutex_);
  const auto block = blocks_.find(address);
  block->second.used = false;
  stats_.used_bytes -= block->second.bytes;
  free_by_size_.emplace(block->second.bytes, address);

  merge_with_next_if_free(block);
  if (!block->second.starts_segment) merge_with_next_if_free(std::prev(block));
  if (system_.segment_bytes == 0) release_free_segments();
}

void CachingAllocator::release_cached() {
  const std::scoped_lock lock(mutex_);
  release_free_segments();
  if (!system_.discard) return;
  for (const auto& [bytes, address] : free_by_size_) system_.discard(address, bytes);
}

MemoryStats CachingAllocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

CachingAllocator::Blocks::iterator CachingAllocator::take_free_block(size_t bytes) {
  const auto best_fit = free_by_size_.lower_bound({bytes, nullptr});
  if (best_fit == free_by_size_.end()) return add_segment(bytes);
  return blocks_.find(free_by_size_.extract(best_fit).value().second);
}

CachingAllocator::Blocks::iterator CachingAllocator::add_segment(size_t bytes) {
  size_t size = std::max(bytes, system_.segment_bytes);
  std::byte* address = system_.acquire(size);
  if (address == nullptr) {
    release_free_segments();
    address = system_.acquire(size);
  }
  while (address == nullptr && size > bytes) {
    size = std::max(bytes, size / 2);
    address = system_.acquire(size);
  }
  if (address == nullptr) {
    fail("out of memory{}: cannot allocate {} MiB with {} MiB in use; {}",
         system_.describe ? " " + system_.describe() : "", (bytes + (1 << 20) - 1) >> 20,
         stats_.used_bytes >> 20,
         stats_.used_bytes + bytes < (size_t{64} << 20) ? "see whether other programs hold the rest"
                                                        : "a smaller batch needs less");
  }
  stats_.reserved_bytes += size;
  ++stats_.system_allocations;
  return blocks_.emplace(address, Block{.bytes = size, .starts_segment = true, .used = false})
      .first;
}

void CachingAllocator::merge_with_next_if_free(Blocks::iterator block) {
  const auto next = std::next(block);
  if (next == blocks_.end() || next->second.starts_segment) return;
  if (block->second.used || next->second.used) return;
  free_by_size_.erase({block->second.bytes, block->first});
  free_by_size_.erase({next->second.bytes, next->first});
  block->second.bytes += next->second.bytes;
  free_by_size_.emplace(block->second.bytes, block->first);
  blocks_.erase(next);
}

void CachingAllocator::release_free_segments() {
  std::erase_if(free_by_size_, [&](const auto& entry) {
    const auto [bytes, address] = entry;
    const auto block = blocks_.find(address);
    const auto next = std::next(block);
    const bool ends_segment = next == blocks_.end() || next->second.starts_segment;
    if (!block->second.starts_segment || !ends_segment) return false;
    system_.release(address, bytes);
    stats_.reserved_bytes -= bytes;
    blocks_.erase(block);
    return true;
  });
}

}  // namespace lockstep::internal
