#include "faults.h"

#include <csignal>

#include "machine.h"
#include "memory.h"

namespace lockstep::stand_in {
namespace {

thread_local const char* work_name = nullptr;
std::array<struct sigaction, NSIG> previous_actions;

void explain_access(const void* address) {
  const char* culprit = work_name ? work_name : "the host";
  if (const Allocation* allocation = allocation_near(address)) {
    if (!allocation->holds(address, 1)) {
      violation("out of bounds at offset %td of an allocation of %zu bytes, by %s",
                static_cast<const std::byte*>(address) - allocation->data, allocation->bytes,
                culprit);
    }
    if (!work_name) violation("the host touched device memory");
    violation("memory of GPU %d was touched from another GPU, by %s", allocation->gpu, culprit);
  }
  if (was_released(address)) violation("freed memory was touched by %s", culprit);
  if (work_name) violation("the invalid address %p was touched by %s", address, culprit);
}

// Not async-signal-safe, and it takes no lock: the process is about to die either way.
void on_fault(int signal, siginfo_t* details, void* /*context*/) {
  if (signal == SIGSEGV) {
    explain_access(details->si_addr);
  } else if (work_name) {
    violation("a trap, as for a misaligned access, in %s", work_name);
  }
  sigaction(signal, &previous_actions[signal], nullptr);
  raise(signal);
}

}  // namespace

void explain_faults() {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : {SIGSEGV, SIGILL, SIGTRAP}) {
    sigaction(signal, &action, &previous_actions[signal]);
  }
}

RunningOnGpu::RunningOnGpu(const char* name) {
  work_name = name;
}

RunningOnGpu::~RunningOnGpu() {
  work_name = nullptr;
}

const char* running_work() {
  return work_name;
}

}  // namespace lockstep::stand_in
