#include "formats/zip.h"

#include <clocale>
#include <utility>

#include <archive.h>
#include <archive_entry.h>

#include "lockstep/internal/check.h"

#include "formats/input.h"

namespace lockstep::data {
namespace {

/// libarchive drops a name that the thread's locale cannot spell.
int read_header_in_utf8(archive* reader, archive_entry** entry) {
  static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const earlier = uselocale(utf8);
  const int status = archive_read_next_header(reader, entry);
  uselocale(earlier);
  return status;
}

}  // namespace

Zip::Zip(std::istream& file, std::string name)
    : file_(file),
      name_(std::move(name)),
      block_(size_t{64} << 10),
      reader_(nullptr, archive_read_free) {
  rewind();
}

void Zip::rewind() {
  const auto supply = [](archive* /*reader*/, void* self, const void** block) -> la_ssize_t {
    Zip& zip = *static_cast<Zip*>(self);
    *block = zip.block_.data();
    zip.file_.read(zip.block_.data(), std::ssize(zip.block_));
    return zip.file_.bad() ? -1 : zip.file_.gcount();
  };
  const auto seek = [](archive* /*reader*/, void* self, la_int64_t offset, int from) -> la_int64_t {
    std::istream& file = static_cast<Zip*>(self)->file_;
    std::ios::seekdir origin = from == SEEK_END ? std::ios::end : std::ios::beg;
    if (from == SEEK_CUR) origin = std::ios::cur;
    file.clear();
    return file.seekg(offset, origin) ? static_cast<la_int64_t>(file.tellg()) : ARCHIVE_FATAL;
  };
  file_.clear();
  file_.seekg(0);
  members_seen_ = 0;
  reader_.reset(archive_read_new());
  archive_read_support_format_zip_seekable(reader_.get());
  if (!has_checksums_) archive_read_set_options(reader_.get(), "zip:ignorecrc32");
  archive_read_set_seek_callback(reader_.get(), seek);
  if (archive_read_open(reader_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK)
    internal::reject("{}: is cut short: it lacks the index that ends a zip archive", name_);
}

std::optional<Zip::Member> Zip::next() {
  archive_entry* entry = nullptr;
  for (int status = 0; (status = read_header_in_utf8(reader_.get(), &entry)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) reject_as_damaged();
    const char* path = archive_entry_pathname(entry);
    if (path == nullptr || archive_entry_filetype(entry) != AE_IFREG) continue;
    ++members_seen_;
    return Member{path, static_cast<uint64_t>(archive_entry_size(entry))};
  }
  return std::nullopt;
}

void Zip::read(std::span<char> buffer) {
  // The other methods take as much memory as their headers ask for.
  const std::string_view method = archive_format_name(reader_.get());
  if (!method.ends_with("(uncompressed)") && !method.ends_with("(deflation)"))
    internal::reject("{}: is a {} archive; only deflate is supported", name_, printable(method));
  if (try_to_read(buffer)) return;
  // torch.save can be told to leave all checksums at zero.
  if (!has_checksums_ || !cause().ends_with("should be 0x0")) reject_as_damaged();
  has_checksums_ = false;
  const int64_t member = members_seen_;
  rewind();
  while (members_seen_ < member && next()) {
  }
  if (!try_to_read(buffer)) reject_as_damaged();
}

bool Zip::try_to_read(std::span<char> buffer) {
  if (!buffer.empty() &&
      archive_read_data(reader_.get(), buffer.data(), buffer.size()) != std::ssize(buffer))
    return false;
  char beyond = 0;
  return archive_read_data(reader_.get(), &beyond, 1) == 0;
}

std::string Zip::cause() const {
  const char* cause = archive_error_string(reader_.get());
  return printable(cause != nullptr ? cause : "a size is wrong");
}

void Zip::reject_as_damaged() const {
  internal::reject("{}: is a damaged zip archive: {}", name_, cause());
}

}  // namespace lockstep::data
