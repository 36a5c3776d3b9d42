#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string_view>

#include "picture.h"

namespace lockstep::data {

/// Why a file is no picture. read_pixels() adds the path.
class Undecodable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void refuse_cut_short();

/// Refuses a picture with too many pixels that its file leaves unpainted. Those take no room in the
/// file, so a few bytes could otherwise claim a gigabyte.
void check_background(int64_t pixel_count);

/// Whether a file claims so many pixels for its size that its decoder should rehearse: go through
/// it without keeping them, so that a refusal comes before their memory is touched.
bool needs_rehearsal(int64_t pixel_count, std::string_view file);

using Colour = std::array<uint8_t, 3>;

/// A decoded RGB picture. Its memory is not a tensor's, which would stay cached at the size of the
/// largest photos. It starts uninitialised, so a size that a header merely claims costs nothing.
class Pixels {
 public:
  static constexpr int64_t limit = int64_t{1} << 28;

  /// Refuses a picture that is empty or over the limit.
  static void check_size(int64_t width, int64_t height);

  Pixels(int64_t width, int64_t height);

  uint8_t* row(int64_t y) { return rgb_.get() + y * width_ * 3; }
  void fill(const Box& part, Colour colour);
  /// As the orientation asks.
  PictureView<uint8_t> view() const;

  /// EXIF's number, from 1 for a picture that is stored upright to 8.
  int orientation = 1;

 private:
  struct Free {
    void operator()(uint8_t* bytes) const { std::free(bytes); }
  };

  int64_t width_;
  int64_t height_;
  std::unique_ptr<uint8_t, Free> rgb_;
};

}  // namespace lockstep::data
