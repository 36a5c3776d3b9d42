#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "lockstep/data/download.h"
#include "lockstep/internal/files.h"

namespace lockstep::data {

/// Keeps other threads and processes out until it is destroyed, or its process dies.
class FileLock {
 public:
  /// Calls `on_wait` once if it has to wait, and throws when the files beside `path` have not
  /// changed in size for `timeout`.
  FileLock(const std::filesystem::path& path, std::chrono::milliseconds timeout,
           const std::function<void()>& on_wait);

 private:
  // The file is never removed: a waiter and a newcomer could then lock different files.
  internal::FileDescriptor file_;
};

/// Creates the folder too. `title` says what goes into it.
FileLock lock_download_folder(const std::filesystem::path& folder, const std::string& title,
                              const DownloadOptions& options);

}  // namespace lockstep::data
