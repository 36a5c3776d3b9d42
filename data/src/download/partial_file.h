#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "lockstep/internal/files.h"

namespace lockstep::data {

/// What has arrived of a file, under a hidden name beside it. It stays there for the next process.
///
/// Where locks do not work, several processes may have it open. Each writes the same bytes to the
/// same places, none shortens it, and each reads its own descriptor, whatever became of the name.
class PartialFile {
 public:
  explicit PartialFile(const std::filesystem::path& whole);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  int64_t size() const { return size_; }

  void append(std::string_view bytes);
  void copy_to(internal::AtomicFile& copy) const;
  /// Starts again from nothing.
  void discard();

 private:
  void open_at_end();
  [[noreturn]] void fail_to(const char* action) const;

  std::filesystem::path path_;
  internal::FileDescriptor file_;
  int64_t size_ = 0;
};

}  // namespace lockstep::data
