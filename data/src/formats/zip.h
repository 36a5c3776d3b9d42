#pragma once

#include <cstdint>
#include <istream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

struct archive;

namespace lockstep::data {

/// Reads the files of a zip archive from first to last, and seeks past those that are not wanted.
class Zip {
 public:
  struct Member {
    std::string path;
    uint64_t size;  ///< What it claims to unpack to.
  };

  /// `name` is for error messages.
  Zip(std::istream& file, std::string name);
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;

  /// Moves on to the next regular file.
  std::optional<Member> next();
  /// All of that file, into a buffer of its size.
  void read(std::span<char> buffer);
  void rewind();

 private:
  bool try_to_read(std::span<char> buffer);
  std::string cause() const;
  [[noreturn]] void reject_as_damaged() const;

  std::istream& file_;
  std::string name_;
  std::vector<char> block_;
  std::unique_ptr<archive, int (*)(archive*)> reader_;
  int64_t members_seen_ = 0;
  bool has_checksums_ = true;
};

}  // namespace lockstep::data
