#include "lockstep/data/picture_file.h"

#include <cerrno>
#include <string>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/picture_folders.h"
#include "lockstep/internal/stall.h"

#include "pictures/decoders.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;
using Decoder = Pixels (*)(std::string_view, const DecodeOptions&);

constexpr size_t head_size = 64;
/// Twice the pixel limit's worth of uncompressed 16-bit RGBA.
constexpr int64_t largest_file = Pixels::limit * 16;

[[noreturn]] void refuse_other_content(std::string_view head) {
  if (head.empty()) throw Undecodable("the file is empty");
  const size_t text = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (text != std::string_view::npos && head[text] == '<') {
    throw Undecodable("it is a web page or other markup, not a picture");
  }
  if (head.starts_with("version https://git-lfs")) {
    throw Undecodable("it is a Git LFS pointer; fetch the picture with git lfs pull");
  }
  if (head.size() >= 8 && head.substr(4, 4) == "ftyp") {
    throw Undecodable("it is HEIC, AVIF or a video; convert it to JPEG or PNG");
  }
  throw Undecodable("it is not JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, PGM or PBM data");
}

Decoder decoder_for(std::string_view head) {
  if (head.starts_with("\xff\xd8\xff")) return decode_jpeg;
  if (head.starts_with("\x89PNG")) return decode_png;
  if (head.starts_with("RIFF") && head.find("WEBP") == 8) return decode_webp;
  if (head.starts_with("BM")) return decode_bmp;
  if (head.starts_with("GIF8")) return decode_gif;
  if (head.size() >= 2 && head[0] == 'P' && head[1] >= '1' && head[1] <= '6') return decode_pnm;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (head.starts_with(magic)) return decode_tiff;
  }
  refuse_other_content(head);
}

[[noreturn]] void refuse_unreadable(const fs::path& path) {
  const int error = errno;
  const std::string cause = internal::last_system_error();
  // These say nothing about the file, so it must not be skipped as bad.
  if (error == EMFILE || error == ENFILE || error == ENOMEM) {
    internal::fail("cannot open {}: {}", internal::escape_controls(path.native()), cause);
  }
  std::error_code ignored;
  const bool dangles = error == ENOENT && fs::is_symlink(fs::symlink_status(path, ignored));
  throw Undecodable(dangles ? "it is a link to a file that does not exist" : cause);
}

/// Extends `bytes` to `size`, or to the end of the file.
void read_on(int file, const fs::path& path, std::string& bytes, size_t size) {
  size_t filled = bytes.size();
  bytes.resize(std::max(filled, size));
  while (filled < bytes.size()) {
    const ssize_t count = read(file, bytes.data() + filled, bytes.size() - filled);
    if (count == 0) break;
    if (count > 0) filled += count;
    if (count < 0 && errno != EINTR) refuse_unreadable(path);
  }
  bytes.resize(filled);
}

Pixels decode_file(const fs::path& path, const DecodeOptions& options) {
  const internal::FileWait wait("reading", path);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const internal::FileDescriptor file(
      open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0) refuse_unreadable(path);
  if (!S_ISREG(status.st_mode)) throw Undecodable("it is not a regular file");

  std::string bytes;
  read_on(file.get(), path, bytes, head_size);
  const Decoder decode = decoder_for(bytes);
  if (status.st_size > largest_file) {
    throw Undecodable(fmt::format("the file has more than {} GiB", largest_file >> 30));
  }
  read_on(file.get(), path, bytes, status.st_size);
  return decode(bytes, options);
}

}  // namespace

Pixels read_pixels(const fs::path& path, const DecodeOptions& options) {
  try {
    return decode_file(path, options);
  } catch (const Undecodable& cause) {
    throw BadPicture(internal::escape_controls(
        fmt::format("cannot read the picture {}: {}", path.native(), cause.what())));
  }
}

bool has_exif_rotation(const fs::path& picture) {
  const auto one_pixel = [](Size2d /*size*/) { return Box{0, 0, {1, 1}}; };
  return read_pixels(picture, {.exif_orientation = true, .needed_part = one_pixel}).orientation !=
         1;
}

Tensor read_picture(const fs::path& path, const PictureOptions& options) {
  return copy_picture(read_pixels(path, {.exif_orientation = options.exif_orientation}).view());
}

}  // namespace lockstep::data
