#include "lockstep/internal/text_file.h"

#include <fstream>

#include <iconv.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/stall.h"

namespace lockstep::internal {

namespace {

constexpr size_t most_bytes = 1 << 20;

/// Windows PowerShell and Notepad's "Unicode" save text this way.
std::string from_utf16(std::string bytes, const std::filesystem::path& path) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) reject("{} is damaged UTF-16 text; save it as UTF-8", path.string());
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  const FileWait wait("reading", path);
  std::ifstream file(path, std::ios::binary);
  std::string bytes(most_bytes + 1, '\0');
  file.read(bytes.data(), std::ssize(bytes));
  if (!file.is_open() || file.bad()) {
    reject("cannot read {}: {}", path.string(), last_system_error());
  }
  bytes.resize(static_cast<size_t>(file.gcount()));
  if (bytes.size() > most_bytes) {
    reject("{} is too large: the limit is 1 MiB", path.string());
  }
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  if (is_utf16) return from_utf16(bytes, path);
  return bytes.starts_with("\xef\xbb\xbf") ? bytes.substr(3) : bytes;
}

}  // namespace lockstep::internal
