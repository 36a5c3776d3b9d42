#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

#include "lockstep/internal/files.h"

namespace lockstep::train {

using internal::FileDescriptor;
using Variables = std::map<std::string, std::string>;

/// Returns the result of a system call, or throws "cannot ACTION: REASON" if it is negative.
int checked(int result, std::string_view action);

/// Both ends close on exec.
struct Channel {
  FileDescriptor reader;
  FileDescriptor writer;
};

Channel open_pipe();

/// The file that this process runs.
std::string own_program();

struct Exit {
  int status = 0;  ///< As a shell reports it: 128 + the signal, if there is one.
  int signal = 0;
};

/// A child, in a process group of its own that its descendants share. The group is killed when
/// this object goes, and also when this process dies without running a destructor.
class Process {
 public:
  /// `variables` are added to the environment, and standard input is empty.
  /// Throws InputError if the program cannot be started.
  Process(const std::vector<std::string>& command, const Variables& variables, FileDescriptor out,
          FileDescriptor err);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill_and_reap(); }

  void signal_group(int signal) const;
  /// Nothing while the child runs.
  std::optional<Exit> exit() const;

 private:
  void kill_and_reap() const;

  pid_t pid_ = 0;
  FileDescriptor lifeline_;
};

}  // namespace lockstep::train
