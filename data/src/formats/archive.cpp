#include "formats/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include "lockstep/internal/check.h"

namespace lockstep::data {

// We unpack gzip ourselves and give libarchive plain tar, because it skips gzip's checksum.
Archive::Archive(const std::filesystem::path& path)
    : file_(open_file(path)),
      block_(size_t{256} << 10),
      reader_(archive_read_new(), archive_read_free) {
  const auto read = [](archive* /*reader*/, void* self, const void** block) -> la_ssize_t {
    return static_cast<Archive*>(self)->supply(block);
  };
  archive_read_support_format_tar(reader_.get());
  if (archive_read_open(reader_.get(), this, nullptr, read, nullptr) != ARCHIVE_OK) {
    Input start(open_file(path));
    reject_failed_download(start);
    reject_as_damaged();
  }
}

std::optional<std::filesystem::path> Archive::next() {
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader_.get(), &entry)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) reject_as_damaged();
    const char* path = archive_entry_pathname(entry);
    if (path == nullptr || archive_entry_filetype(entry) != AE_IFREG) continue;
    member_ = path;
    member_size_ = archive_entry_size(entry);
    return member_;
  }
  while (file_.read(block_) > 0) {
  }
  return std::nullopt;
}

Source Archive::contents() {
  const auto read = [this](std::span<char> buffer) {
    const la_ssize_t count = archive_read_data(reader_.get(), buffer.data(), buffer.size());
    if (count < 0) reject_as_damaged();
    return static_cast<size_t>(count);
  };
  return {.name = fmt::format("{} in {}", printable(member_), file_.name),
          .read = read,
          .size = member_size_};
}

int64_t Archive::supply(const void** block) noexcept {
  try {
    *block = block_.data();
    return static_cast<int64_t>(file_.read(block_));
  } catch (...) {
    read_error_ = std::current_exception();
    return -1;
  }
}

void Archive::reject_as_damaged() const {
  if (read_error_) std::rethrow_exception(read_error_);
  const char* cause = archive_error_string(reader_.get());
  internal::reject("{}: is cut short, or not a tar archive: {}", file_.name,
                   cause ? cause : "it cannot be read");
}

}  // namespace lockstep::data
