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

  int descriptor() const { return file_.get(); }

 private:
  // The file is never removed: a waiter and a newcomer could then lock different files.
  internal::FileDescriptor file_;
};

/// Creates the folder, and runs `download` under its lock. `title` says what goes into it. If the
/// process that this one waits for cannot download, that error is thrown without another try.
void download_under_lock(const std::filesystem::path& folder, const std::string& title,
                         const DownloadOptions& options, const std::function<void()>& download);

}  // namespace lockstep::data
