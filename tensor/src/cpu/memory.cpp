#include <memory>
#include <new>

#include <sys/mman.h>
#include <sys/resource.h>

#include "cpu/cpu_backend.h"

namespace lockstep {
namespace {

#ifdef LOCKSTEP_SANITIZED

internal::SystemMemory system_memory() {
  constexpr std::align_val_t alignment{internal::CachingAllocator::alignment};
  return {.acquire =
              [](size_t bytes) {
                return static_cast<std::byte*>(operator new(bytes, alignment, std::nothrow));
              },
          .release = [](std::byte* address, size_t) { operator delete(address, alignment); },
          .segment_bytes = 0};
}

#else

std::byte* map_pages(size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return nullptr;
  madvise(address, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(address);
}

/// Only whole huge pages, so that the others are not split.
void discard_pages(std::byte* address, size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  void* first = address;
  if (std::align(huge_page, huge_page, first, bytes) == nullptr) return;
  madvise(first, bytes / huge_page * huge_page, MADV_DONTNEED);
}

/// Large segments fragment less, and pages cost nothing until they are touched. But they count
/// against `ulimit -v`, which threads and malloc need their part of.
size_t segment_bytes() {
  rlimit limit{};
  const bool is_limited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return is_limited ? size_t{64} << 20 : size_t{2} << 30;
}

internal::SystemMemory system_memory() {
  return {.acquire = map_pages,
          .release = [](std::byte* address, size_t bytes) { munmap(address, bytes); },
          .segment_bytes = segment_bytes(),
          .discard = discard_pages};
}

#endif

}  // namespace

cpu::CpuBackend::CpuBackend() : allocator_(system_memory()) {}

internal::Backend& internal::cpu_backend() {
  // Never destroyed, because static tensors may be freed after it.
  static auto* const backend = new cpu::CpuBackend;
  return *backend;
}

}  // namespace lockstep
