#pragma once

#include <string_view>

#include "lockstep/internal/files.h"

namespace lockstep::train {

using internal::FileDescriptor;

/// Returns the result of a system call, or throws "cannot ACTION: REASON" if it is negative.
int checked(int result, std::string_view action);

/// Both ends close on exec.
struct Channel {
  FileDescriptor reader;
  FileDescriptor writer;
};

Channel open_pipe();
/// A pseudo-terminal that passes bytes on unchanged, or a pipe if the system has none to give.
Channel open_terminal();

/// Opens /dev/null in place of a closed standard stream, so that no pipe gets its number.
void occupy_standard_descriptors();

}  // namespace lockstep::train
