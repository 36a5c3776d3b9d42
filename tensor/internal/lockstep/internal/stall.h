#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <sys/types.h>

/// A call on a hung file system takes no deadline and cannot be cancelled. All that can be done is
/// to notice it from another thread, and to name the file.
namespace lockstep::internal {

/// While it lives, its thread is at work on a file, and should get on.
class FileWait {
 public:
  struct Activity {
    const char* action = nullptr;  ///< Such as "reading". Null for work that is not to be watched.
    std::string_view name{};       ///< It must outlive the wait.
  };

  explicit FileWait(Activity activity);
  FileWait(const char* action, const std::string& name) : FileWait(Activity{action, name}) {}
  FileWait(const char* action, const std::filesystem::path& path)
      : FileWait(action, path.native()) {}
  FileWait(const char* action, std::string&& name) = delete;
  FileWait(const char* action, std::filesystem::path&& path) = delete;
  FileWait(const FileWait&) = delete;
  FileWait& operator=(const FileWait&) = delete;
  ~FileWait();

 private:
  Activity outer_;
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
