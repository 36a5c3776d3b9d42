#pragma once

// Device and pinned memory. Both start as 0xFF bytes, a NaN in every floating-point type, and lie
// between guard pages. Device memory is accessible only while queued work runs on its GPU.

#include <cstddef>

namespace lockstep::stand_in {

inline constexpr int pinned_host = -1;  ///< In place of a GPU's number.
inline constexpr int poison_byte = 0xFF;

struct Allocation {
  int gpu;
  std::byte* data;
  size_t bytes;
  std::byte* pages;  ///< The whole pages that hold the data.
  size_t page_bytes;

  bool holds(const void* pointer, size_t count) const;
};

/// Null if there is no room.
void* allocate(int gpu, size_t bytes);
/// The addresses are never used again, so that a later access faults.
void release(const Allocation& allocation);
size_t bytes_in_use(int gpu);

/// The allocation whose pages or guard pages contain `pointer`, or null.
const Allocation* allocation_near(const void* pointer);
bool was_released(const void* pointer);

/// It is a violation unless the range lies within one allocation on `gpu`, and is aligned.
void require_device_range(const char* what, int gpu, const void* pointer, size_t bytes,
                          size_t alignment = 1);
bool overlap(const void* first, size_t first_bytes, const void* second, size_t second_bytes);

/// Spoils a library's workspace, as using it would. Of a large one only both ends, for speed.
void scribble(void* workspace, size_t bytes);

/// Makes one GPU's memory accessible, to every thread, and hides that of the others.
void expose_memory(int gpu);
void hide_memory();

}  // namespace lockstep::stand_in
