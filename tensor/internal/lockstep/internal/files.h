#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep::internal {

/// Owns an open file, pipe or socket.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor() { close(); }

  /// -1 once it is closed, which poll() skips.
  int get() const { return descriptor_; }
  bool is_open() const { return descriptor_ >= 0; }
  void close();

 private:
  int descriptor_ = -1;
};

/// A new folder in TMPDIR, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  /// TMPDIR, or /tmp.
  static std::string parent();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// The system's words for the current errno.
std::string last_system_error();

/// Returns false, with errno set, if not everything could be written.
bool write_all(int descriptor, std::string_view bytes);

/// Opens /dev/null in place of a closed standard stream, so that no other file gets its number.
void occupy_standard_descriptors();

/// Raises the soft limit on open files to make room for so many more than usual, as far as the hard
/// limit allows. Returns the limit.
int64_t allow_open_files(int64_t count);

/// A folder that is held open, and so stays the same one when another takes its name.
struct OpenFolder {
  std::filesystem::path path{};  ///< For messages.
  FileDescriptor descriptor{};
};

/// A file that appears whole or not at all: it is written under a temporary name, and commit()
/// syncs and renames it. Without a commit, whatever was at the path stays.
class AtomicFile {
 public:
  /// A relative path starts from `folder`, if there is one.
  explicit AtomicFile(std::filesystem::path path, const OpenFolder* folder = nullptr);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();
  /// Where it can be read before the commit.
  const std::filesystem::path& temporary_path() const { return temporary_path_; }

 private:
  [[noreturn]] void fail_to_write() const;

  int folder_;
  std::filesystem::path path_;
  std::filesystem::path shown_path_;
  std::filesystem::path temporary_path_;
  FileDescriptor file_;
};

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes,
                           const OpenFolder* folder = nullptr);

/// Removes what killed writers of an AtomicFile at `path` left behind. None may be at work.
void remove_unfinished_versions(const std::filesystem::path& path);

/// Throws an InputError that names the file.
std::string read_whole_file(const std::filesystem::path& path);

}  // namespace lockstep::internal
