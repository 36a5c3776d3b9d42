#pragma once

#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/input.h"

struct archive;

namespace lockstep::data {

/// Reads the files of a tar archive, gzipped or not, from first to last. Nothing is written.
class Archive {
 public:
  explicit Archive(const std::filesystem::path& path);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  /// Moves on to the next regular file, and returns its path in the archive. At the end it verifies
  /// the gzip checksum and returns nothing.
  std::optional<std::filesystem::path> next();
  /// The contents of that file, which can be read until next() is called again.
  Source contents();

 private:
  int64_t supply(const void** block) noexcept;
  [[noreturn]] void reject_as_damaged() const;

  Source file_;
  std::vector<char> block_;
  /// What reading the file threw, held while libarchive's C code returns.
  std::exception_ptr read_error_;
  std::unique_ptr<archive, int (*)(archive*)> reader_;
  std::string member_;
  uint64_t member_size_ = 0;
};

}  // namespace lockstep::data
