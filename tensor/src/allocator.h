#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "lockstep/tensor/device.h"

namespace lockstep::internal {

/// Where an allocator gets its memory.
struct SystemMemory {
  std::function<std::byte*(size_t)> acquire;  ///< Null when there is not enough.
  std::function<void(std::byte*, size_t)> release;
  /// The least to ask for at once. Zero turns the cache off, so that a sanitizer sees each block.
  size_t segment_bytes;
  /// If set, names the memory and its state, for the message that there is not enough.
  std::function<std::string()> describe{};
  /// If set, gives back the pages of a free block, whose addresses stay valid.
  std::function<void(std::byte*, size_t)> discard{};
};

/// Cuts large segments into blocks, best fit first, and merges free neighbours. So memory freed
/// at one size serves any other, and a loop that has run once asks the system for nothing more.
class CachingAllocator {
 public:
  static constexpr size_t alignment = 256;

  explicit CachingAllocator(SystemMemory system) : system_(std::move(system)) {}

  std::byte* allocate(size_t bytes);
  void free(std::byte* address);
  void release_cached();
  MemoryStats stats() const;

 private:
  struct Block {
    size_t bytes;
    bool starts_segment;
    bool used;
  };
  using Blocks = std::map<std::byte*, Block>;

  Blocks::iterator take_free_block(size_t bytes);
  Blocks::iterator add_segment(size_t bytes);
  void merge_with_next_if_free(Blocks::iterator block);
  void release_free_segments();

  SystemMemory system_;
  mutable std::mutex mutex_;
  Blocks blocks_;
  std::set<std::pair<size_t, std::byte*>> free_by_size_;
  MemoryStats stats_;
};

}  // namespace lockstep::internal
