#include "download/partial_file.h"

#include <cerrno>
#include <cstdio>

#include <fcntl.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/stall.h"

namespace lockstep::data {

PartialFile::PartialFile(const std::filesystem::path& whole)
    : path_(whole.parent_path() / ("." + whole.filename().string() + ".part")) {
  open_at_end();
}

PartialFile::~PartialFile() {
  if (size_ == 0) unlink(path_.c_str());
}

void PartialFile::append(std::string_view bytes) {
  const internal::FileWait wait("writing", path_);
  if (!internal::write_all(file_.get(), bytes)) fail_to_write();
  size_ += std::ssize(bytes);
}

void PartialFile::discard() {
  if (unlink(path_.c_str()) != 0 && errno != ENOENT) fail_to_write();
  open_at_end();
}

void PartialFile::rename_to(const std::filesystem::path& whole) {
  const internal::FileWait wait("writing", path_);
  if (fsync(file_.get()) != 0 || std::rename(path_.c_str(), whole.c_str()) != 0) fail_to_write();
}

void PartialFile::open_at_end() {
  const internal::FileWait wait("writing", path_);
  file_ = internal::FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!file_.is_open()) fail_to_write();
  size_ = lseek(file_.get(), 0, SEEK_END);
}

void PartialFile::fail_to_write() const {
  const std::string cause = internal::last_system_error();
  internal::fail("cannot write {}: {}", path_.string(), cause);
}

}  // namespace lockstep::data
