#include "pictures/pixels.h"

#include <algorithm>

#include "lockstep/internal/check.h"

namespace lockstep::data {

void refuse_cut_short() {
  throw Undecodable("the file is cut short");
}

void check_background(int64_t pixel_count) {
  constexpr int64_t limit = 1 << 25;  // Just over an 8K screen.
  if (pixel_count > limit) {
    throw Undecodable(fmt::format("it leaves {} pixels unpainted, more than the limit of {}",
                                  pixel_count, limit));
  }
}

bool needs_rehearsal(int64_t pixel_count, std::string_view file) {
  return pixel_count > std::max<int64_t>(1 << 23, 32 * std::ssize(file));
}

void Pixels::check_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) {
    throw Undecodable(fmt::format("its header gives a size of {} x {}", width, height));
  }
  if (width > limit / height) {
    throw Undecodable(
        fmt::format("{} x {} is more than the limit of {} pixels", width, height, limit));
  }
}

Pixels::Pixels(int64_t width, int64_t height) : width_(width), height_(height) {
  check_size(width, height);
  rgb_.reset(static_cast<uint8_t*>(std::malloc(width * height * 3)));
  internal::require(rgb_ != nullptr, "out of memory for a picture of {} x {}", width, height);
}

void Pixels::fill(const Box& part, Colour colour) {
  for (int64_t y = part.top; y < part.top + part.size.height; ++y) {
    uint8_t* out = row(y) + 3 * part.left;
    for (int64_t x = 0; x < part.size.width; ++x) std::ranges::copy(colour, out + 3 * x);
  }
}

PictureView<uint8_t> Pixels::view() const {
  PictureView<uint8_t> view(rgb_.get(), 3, {height_, width_});
  if (orientation >= 5) view.transpose();
  const int turn = (orientation - 1) % 4;
  if (turn == 1 || turn == 2) view.mirror();
  if (turn >= 2) {
    view.transpose();
    view.mirror();
    view.transpose();
  }
  return view;
}

}  // namespace lockstep::data
