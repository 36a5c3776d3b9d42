#include "memory.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>

#include <sys/mman.h>
#include <unistd.h>

#include "faults.h"
#include "gpus.h"
#include "machine.h"

namespace lockstep::stand_in {
namespace {

constexpr size_t mebibyte = size_t{1} << 20;
constexpr size_t guard_bytes = size_t{64} << 10;
constexpr size_t poison_file_bytes = 4 * mebibyte;
constexpr size_t promised_alignment = 256;
constexpr int reservation = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

size_t round_up(size_t value, size_t step) {
  return (value + step - 1) / step * step;
}

/// Allocations are copy-on-write mappings of this file, so only the pages written cost anything.
int make_poison_file() {
  const int file = memfd_create("stand-in-poison", MFD_CLOEXEC);
  const std::vector<unsigned char> poison(poison_file_bytes, poison_byte);
  if (write(file, poison.data(), poison.size()) != std::ssize(poison)) {
    violation("cannot make the file behind device memory: %s", std::strerror(errno));
  }
  return file;
}

/// By the address at which the lower guard starts.
using Allocations = std::map<uintptr_t, Allocation>;

struct Memory {
  Memory() { explain_faults(); }

  int poison_file = make_poison_file();
  Allocations live;
  Allocations released;
  std::optional<int> exposed_gpu;
};

Memory& memory() {
  return immortal<Memory>();
}

const Allocation* find_in(const Allocations& allocations, const void* pointer) {
  auto found = allocations.upper_bound(address_of(pointer));
  if (found == allocations.begin()) return nullptr;
  --found;
  const size_t extent = found->second.page_bytes + 2 * guard_bytes;
  return address_of(pointer) - found->first < extent ? &found->second : nullptr;
}

void protect(int gpu, int protection) {
  for (const auto& [start, allocation] : memory().live) {
    if (allocation.gpu == gpu &&
        mprotect(allocation.pages, allocation.page_bytes, protection) != 0) {
      violation("cannot protect device memory: %s", std::strerror(errno));
    }
  }
}

/// Finds the writes that went past the end, but not as far as the guard page.
void check_slack(const Allocation& allocation) {
  expose_memory(allocation.gpu);
  const bool intact =
      std::all_of(allocation.data + allocation.bytes, allocation.pages + allocation.page_bytes,
                  [](std::byte value) { return value == std::byte{poison_byte}; });
  hide_memory();
  if (!intact)
    violation("a write went past the end of an allocation of %zu bytes", allocation.bytes);
}

}  // namespace

bool Allocation::holds(const void* pointer, size_t count) const {
  const uintptr_t offset = address_of(pointer) - address_of(data);
  return offset <= bytes && count <= bytes - offset;
}

void* allocate(int gpu, size_t bytes) {
  const size_t capacity = memory_bytes_per_gpu();
  if (gpu != pinned_host && (bytes > capacity || bytes_in_use(gpu) > capacity - bytes)) {
    return nullptr;
  }
  const size_t page_bytes = round_up(bytes, getpagesize());
  void* start = mmap(nullptr, page_bytes + 2 * guard_bytes, PROT_NONE, reservation, -1, 0);
  if (start == MAP_FAILED) return nullptr;

  std::byte* pages = static_cast<std::byte*>(start) + guard_bytes;
  const int protection = gpu == pinned_host ? PROT_READ | PROT_WRITE : PROT_NONE;
  for (size_t done = 0; done < page_bytes; done += poison_file_bytes) {
    if (mmap(pages + done, std::min(poison_file_bytes, page_bytes - done), protection,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, memory().poison_file, 0) == MAP_FAILED) {
      violation("cannot map %zu bytes of memory: %s", bytes, std::strerror(errno));
    }
  }
  std::byte* data = pages + page_bytes - round_up(bytes, promised_alignment);
  memory().live[address_of(start)] = {gpu, data, bytes, pages, page_bytes};
  return data;
}

void release(const Allocation& allocation) {
  if (allocation.bytes % promised_alignment != 0) check_slack(allocation);
  if (mmap(allocation.pages, allocation.page_bytes, PROT_NONE, reservation | MAP_FIXED, -1, 0) ==
      MAP_FAILED) {
    violation("cannot unmap memory: %s", std::strerror(errno));
  }
  memory().released.insert(memory().live.extract(address_of(allocation.pages) - guard_bytes));
}

size_t bytes_in_use(int gpu) {
  size_t total = 0;
  for (const auto& [start, allocation] : memory().live) {
    if (allocation.gpu == gpu) total += allocation.bytes;
  }
  return total;
}

const Allocation* allocation_near(const void* pointer) {
  return find_in(memory().live, pointer);
}

bool was_released(const void* pointer) {
  return find_in(memory().released, pointer) != nullptr;
}

void require_device_range(const char* what, int gpu, const void* pointer, size_t bytes,
                          size_t alignment) {
  if (bytes == 0) return;
  const Allocation* allocation = allocation_near(pointer);
  if (!allocation || allocation->gpu == pinned_host) {
    violation("%s is %s", what, was_released(pointer) ? "freed memory" : "not device memory");
  }
  if (allocation->gpu != gpu) violation("%s is on GPU %d, not GPU %d", what, allocation->gpu, gpu);
  if (!allocation->holds(pointer, bytes)) {
    violation("%s needs %zu bytes at offset %td of an allocation of %zu", what, bytes,
              static_cast<const std::byte*>(pointer) - allocation->data, allocation->bytes);
  }
  if (address_of(pointer) % alignment != 0) {
    violation("%s is not aligned to %zu bytes", what, alignment);
  }
}

bool overlap(const void* first, size_t first_bytes, const void* second, size_t second_bytes) {
  return std::max(address_of(first), address_of(second)) <
         std::min(address_of(first) + first_bytes, address_of(second) + second_bytes);
}

void scribble(void* workspace, size_t bytes) {
  if (bytes == 0) return;
  const size_t each_end = std::min(bytes, mebibyte / 4);
  std::memset(workspace, poison_byte, each_end);
  std::memset(static_cast<std::byte*>(workspace) + bytes - each_end, poison_byte, each_end);
}

void expose_memory(int gpu) {
  if (gpu == pinned_host || memory().exposed_gpu == gpu) return;
  hide_memory();
  protect(gpu, PROT_READ | PROT_WRITE);
  memory().exposed_gpu = gpu;
}

void hide_memory() {
  std::optional<int>& gpu = memory().exposed_gpu;
  if (gpu) protect(*gpu, PROT_NONE);
  gpu.reset();
}

}  // namespace lockstep::stand_in
