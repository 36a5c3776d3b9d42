#pragma once

#include <optional>
#include <string>

#include <sys/types.h>

namespace lockstep::internal {

/// A system call on a file that has yet to return.
struct FileCall {
  std::string activity;  ///< Such as "reading /data/corpus.txt".
  std::string identity;  ///< Differs once the thread has got any further.
};

/// The one that this thread of our process sleeps in, as far as /proc tells.
std::optional<FileCall> file_call_of(pid_t thread);

bool waits_for_other_thread(pid_t thread);

/// Differs once the thread has finished another read or write.
std::string io_counters_of(pid_t thread);

}  // namespace lockstep::internal
