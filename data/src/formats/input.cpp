#include "formats/input.h"

#include <algorithm>
#include <cctype>
#include <limits>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/stall.h"

namespace lockstep::data {
namespace {

using internal::reject;

constexpr size_t block_size = size_t{128} << 10;

size_t read_block(gzFile file, const std::string& name, std::span<char> buffer) {
  const internal::FileWait wait("reading", name);
  const int count =
      gzread(file, buffer.data(), static_cast<unsigned>(std::min(buffer.size(), 8 * block_size)));
  int status = Z_OK;
  gzerror(file, &status);
  if (status == Z_ERRNO) reject("{}: cannot be read: {}", name, internal::last_system_error());
  if (status == Z_MEM_ERROR) internal::fail("out of memory while reading {}", name);
  if (status == Z_BUF_ERROR) reject("{}: is cut short: its gzip data ends early", name);
  if (status != Z_OK || count < 0) reject("{}: its gzip data is damaged", name);
  return static_cast<size_t>(count);
}

bool is_text(unsigned char byte) {
  return std::isprint(byte) != 0 || std::isspace(byte) != 0;
}

}  // namespace

Source open_file(const std::filesystem::path& path) {
  const internal::FileWait wait("reading", path);
  Source source{.name = path.string()};
  gzFile opened = gzopen(path.c_str(), "rbe");
  if (opened == nullptr) {
    reject("{}: cannot be opened: {}", source.name, internal::last_system_error());
  }
  const std::shared_ptr<gzFile_s> file(opened, gzclose);
  gzbuffer(opened, block_size);

  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (!error && gzdirect(opened) == 1) source.size = size;
  source.read = [file, name = source.name](std::span<char> buffer) {
    return read_block(file.get(), name, buffer);
  };
  return source;
}

Source open_bytes(std::string name, std::string_view bytes) {
  const auto read = [bytes](std::span<char> buffer) mutable {
    const size_t count = bytes.copy(buffer.data(), buffer.size());
    bytes.remove_prefix(count);
    return count;
  };
  return {.name = std::move(name), .read = read, .size = bytes.size()};
}

std::string_view Input::first(size_t count) {
  while (size_ < count && !ended_) {
    if (size_ == capacity_) grow(std::min(count, std::max(2 * capacity_, block_size)));
    const size_t arrived = source_.read({bytes_.get() + size_, capacity_ - size_});
    size_ += arrived;
    ended_ = arrived == 0;
  }
  return {bytes_.get(), std::min(size_, count)};
}

std::span<char> Input::all() {
  first(std::numeric_limits<size_t>::max());
  return {bytes_.get(), size_};
}

void Input::grow(size_t capacity) {
  char* old = bytes_.release();
  auto* grown = static_cast<char*>(std::realloc(old, capacity));
  if (grown == nullptr) {
    bytes_.reset(old);
    internal::fail("{}: out of memory after {} bytes", name(), size_);
  }
  bytes_.reset(grown);
  capacity_ = capacity;
}

void Input::discard_before(const char* end) {
  // Only whole pages can go.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = bytes_.get() + discarded_;
  size_t length = end - static_cast<const char*>(start);
  if (std::align(page, page, start, length) == nullptr) return;
  length -= length % page;
  madvise(start, length, MADV_DONTNEED);
  discarded_ = static_cast<const char*>(start) + length - bytes_.get();
}

void reject_failed_download(Input& input) {
  std::string_view head = input.first(64);
  if (head.empty()) reject("{}: is empty", input.name());
  if (head.starts_with("\xEF\xBB\xBF")) head.remove_prefix(3);  // A byte order mark.
  if (std::ranges::all_of(head, is_text)) {
    reject("{}: holds text in place of data, perhaps the error page of a failed download: \"{}\"",
           input.name(), printable(head));
  }
}

std::string printable(std::string_view text) {
  std::string result(text.substr(0, 64));
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, ' ');
  return result;
}

}  // namespace lockstep::data
