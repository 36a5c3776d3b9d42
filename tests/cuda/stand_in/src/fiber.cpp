#include "fiber.h"

#include <cstddef>

#include <sys/mman.h>

#include "machine.h"

namespace lockstep::stand_in {
namespace {

constexpr size_t stack_bytes = size_t{256} << 10;
constexpr size_t stack_guard_bytes = size_t{64} << 10;

std::byte* map_stack() {
  void* start = mmap(nullptr, stack_guard_bytes + stack_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (start == MAP_FAILED || mprotect(start, stack_guard_bytes, PROT_NONE) != 0) {
    violation("cannot map a stack for a kernel's thread");
  }
  return static_cast<std::byte*>(start) + stack_guard_bytes;
}

}  // namespace

#ifdef __x86_64__

// swapcontext makes a system call at every switch, which would take most of a reduction's time.
extern "C" void stand_in_switch_stacks(void** save, void* load);
asm(R"(
  .pushsection .text
  .globl stand_in_switch_stacks
  .type stand_in_switch_stacks, @function
stand_in_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .size stand_in_switch_stacks, . - stand_in_switch_stacks
  .popsection
)");

Fiber::Fiber(void (*body)()) {
  // Stacks that all began at one offset in a page would compete for a few lines of the cache.
  static size_t fibers = 0;
  const size_t stagger = fibers++ % 64 * 320;
  auto** top = reinterpret_cast<void**>(map_stack() + stack_bytes - stagger);
  // From the top: a null return address for `body`, `body` itself, and six saved registers.
  top[-2] = reinterpret_cast<void*>(body);
  own_ = static_cast<void*>(top - 8);
}

void Fiber::resume() {
  stand_in_switch_stacks(&caller_, own_);
}

void Fiber::suspend() {
  stand_in_switch_stacks(&own_, caller_);
}

#else

Fiber::Fiber(void (*body)()) {
  getcontext(&own_);
  own_.uc_stack.ss_sp = map_stack();
  own_.uc_stack.ss_size = stack_bytes;
  makecontext(&own_, body, 0);
}

void Fiber::resume() {
  swapcontext(&caller_, &own_);
}

void Fiber::suspend() {
  swapcontext(&own_, &caller_);
}

#endif

}  // namespace lockstep::stand_in
