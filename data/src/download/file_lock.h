#pragma once

#include <chrono>
#include <filesystem>
#include <functional>

#include "lockstep/internal/files.h"

namespace lockstep::data {

/// Keeps other threads and processes out until it is destroyed, or its process dies.
class FileLock {
 public:
  /// Calls `on_wait` once if it has to wait, and throws when `timeout` has passed.
  FileLock(const std::filesystem::path& path, std::chrono::milliseconds timeout,
           const std::function<void()>& on_wait);

 private:
  // The file is never removed: a waiter and a newcomer could then lock different files.
  internal::FileDescriptor file_;
};

}  // namespace lockstep::data
