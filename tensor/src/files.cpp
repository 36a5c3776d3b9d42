#include "lockstep/internal/files.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/stall.h"

namespace lockstep::internal {

std::string TemporaryFolder::parent() {
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != '\0' ? named : "/tmp";
}

TemporaryFolder::TemporaryFolder() {
  const std::string inside = parent();
  path_ = inside + "/lockstep-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot make a folder in " + inside);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void FileDescriptor::close() {
  if (is_open()) ::close(std::exchange(descriptor_, -1));
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

void occupy_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
      fail("cannot open /dev/null: {}", last_system_error());
  }
}

int64_t allow_open_files(int64_t count) {
  constexpr int64_t usual = 1024;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit wanted{std::clamp<rlim_t>(usual + count, limit.rlim_cur, limit.rlim_max),
                      limit.rlim_max};
  return static_cast<int64_t>((setrlimit(RLIMIT_NOFILE, &wanted) == 0 ? wanted : limit).rlim_cur);
}

AtomicFile::AtomicFile(std::filesystem::path path, const OpenFolder* folder)
    : folder_(folder ? folder->descriptor.get() : AT_FDCWD),
      path_(std::move(path)),
      shown_path_(folder ? folder->path / path_ : path_) {
  static std::atomic<int> serial = 0;
  temporary_path_ = path_.parent_path() /
                    fmt::format(".{}.{}-{}.tmp", path_.filename().string(), getpid(), serial++);
  const FileWait wait("writing", shown_path_);
  file_ = FileDescriptor(
      openat(folder_, temporary_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_.is_open()) fail_to_write();
}

AtomicFile::~AtomicFile() {
  if (file_.is_open()) unlinkat(folder_, temporary_path_.c_str(), 0);
}

void AtomicFile::write(std::string_view bytes) {
  const FileWait wait("writing", shown_path_);
  if (!write_all(file_.get(), bytes)) fail_to_write();
}

void AtomicFile::commit() {
  const FileWait wait("writing", shown_path_);
  if (fsync(file_.get()) != 0 ||
      renameat(folder_, temporary_path_.c_str(), folder_, path_.c_str()) != 0) {
    fail_to_write();
  }
  file_.close();
  // The new name survives a power cut only once its folder is synced too.
  const FileDescriptor directory(
      openat(folder_, (path_.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.is_open()) fsync(directory.get());
}

void AtomicFile::fail_to_write() const {
  const std::string cause = last_system_error();
  fail("cannot write {}: {}", shown_path_.string(), cause);
}

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes,
                           const OpenFolder* folder) {
  AtomicFile file(path, folder);
  file.write(bytes);
  file.commit();
}

void remove_unfinished_versions(const std::filesystem::path& path) {
  const std::string prefix = fmt::format(".{}.", path.filename().string());
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix) && name.ends_with(".tmp")) std::filesystem::remove(entry, ignored);
  }
}

std::string read_whole_file(const std::filesystem::path& path) {
  const FileWait wait("reading", path);
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  std::string bytes;
  try {
    bytes.resize(size);
  } catch (const std::bad_alloc&) {
    reject("cannot read {}: its {} bytes do not fit in memory", path.string(), size);
  }
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    reject("cannot read {}: {}", path.string(), last_system_error());
  }
  return bytes;
}

}  // namespace lockstep::internal
