#include "download/partial_file.h"

#include <algorithm>
#include <cerrno>
#include <string>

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
  if (!internal::write_all(file_.get(), bytes)) fail_to("write");
  size_ += std::ssize(bytes);
}

void PartialFile::discard() {
  if (unlink(path_.c_str()) != 0 && errno != ENOENT) fail_to("write");
  open_at_end();
}

void PartialFile::copy_to(internal::AtomicFile& copy) const {
  const internal::FileWait wait("reading", path_);
  std::string block(size_t{1} << 20, '\0');
  for (int64_t done = 0; done < size_;) {
    const ssize_t count = pread(file_.get(), block.data(), block.size(), done);
    if (count <= 0) fail_to("read");
    copy.write({block.data(), static_cast<size_t>(std::min<int64_t>(count, size_ - done))});
    done += count;
  }
}

void PartialFile::open_at_end() {
  const internal::FileWait wait("writing", path_);
  file_ = internal::FileDescriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file_.is_open()) fail_to("write");
  size_ = lseek(file_.get(), 0, SEEK_END);
}

void PartialFile::fail_to(const char* action) const {
  const std::string cause = internal::last_system_error();
  internal::fail("cannot {} {}: {}", action, path_.string(), cause);
}

}  // namespace lockstep::data
