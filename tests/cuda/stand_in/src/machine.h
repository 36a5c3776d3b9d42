#pragma once

#include <cstdint>
#include <mutex>

#include "stand_in/control.h"

namespace lockstep::stand_in {

/// Prints `stand-in: ` and the broken rule, and aborts.
[[noreturn, gnu::format(printf, 1, 2)]] void violation(const char* format, ...);

/// The process's one T. It is never destroyed, because other threads may call in during exit.
template <typename T>
T& immortal() {
  static T& instance = *new T();
  return instance;
}

/// One lock guards the whole stand-in. Every entry point takes it, and queued work runs under it.
using Lock = std::unique_lock<std::mutex>;
Lock lock_machine();

/// Lets other threads in for a moment.
void pause_unlocked(Lock& lock);

// These need the lock.
const Settings& current_settings();
Counters& process_counters();
void note_launch(const Launch& launch);
void note_executed(uint64_t plan_id, const ExecutedPlan& plan);

void count_host_wait();
void count_event_query();

}  // namespace lockstep::stand_in
