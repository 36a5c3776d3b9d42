#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include <sys/types.h>

/// A call on a hung file system takes no deadline and cannot be cancelled. All that can be done is
/// to notice it from another thread, and to name the file.
namespace lockstep::internal {

/// While it lives, its thread is at work on a file, and should get on.
class FileWait {
 public:
  /// `action` is such as "reading". The path must outlive this object.
  FileWait(const char* action, const std::filesystem::path& path);
  FileWait(const char* action, std::filesystem::path&& path) = delete;
  /// `name` is called on another thread, and only if the wait lasts.
  FileWait(const char* action, std::function<std::string()> name);
  FileWait(const FileWait&) = delete;
  FileWait& operator=(const FileWait&) = delete;
  ~FileWait();

 private:
  friend class StallDetector;

  const char* action_;
  std::function<std::string()> name_;
  const FileWait* outer_;
};

struct Stall {
  std::string activity;  ///< Such as "reading photos/3.jpg".
  int64_t polls;         ///< How many have found it unchanged.
};

/// Finds the threads that neither compute, read nor write inside a FileWait. Users' code has none,
/// so for the thread that made the detector it also asks the kernel for any call on a file.
class StallDetector {
 public:
  StallDetector();

  /// The stall that has lasted longest, if any has since the last call. It counts calls and not
  /// seconds, so that a process which was suspended finds none when it wakes.
  std::optional<Stall> poll();

 private:
  struct Sighting {
    int64_t polls = 0;
    std::chrono::nanoseconds computed{};
  };

  pid_t own_thread_;
  std::map<std::string, Sighting> waits_;
};

}  // namespace lockstep::internal
