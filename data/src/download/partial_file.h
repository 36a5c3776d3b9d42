#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "lockstep/internal/files.h"

namespace lockstep::data {

/// What has arrived of a file, under a hidden name beside it. It stays there for the next process.
///
/// On a file system without locks, several processes may fill it at once. Each writes the same
/// bytes to the same places, and none ever shortens it.
class PartialFile {
 public:
  explicit PartialFile(const std::filesystem::path& whole);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }

  void append(std::string_view bytes);
  /// Starts again from nothing.
  void discard();
  void rename_to(const std::filesystem::path& whole);

 private:
  void open_at_end();
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  internal::FileDescriptor file_;
  int64_t size_ = 0;
};

}  // namespace lockstep::data
