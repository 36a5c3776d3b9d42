#include "predict/warnings.h"

#include <algorithm>
#include <iostream>

#include "lockstep/internal/escape.h"

namespace lockstep::cli {
namespace {

constexpr int64_t most_named = 5;

/// One channel of a picture, where it lies.
struct Plane {
  Plane(const Tensor& picture, int64_t channel)
      : start(picture.data<uint8_t>() + channel * picture.strides()[0]),
        height(picture.size(1)),
        width(picture.size(2)),
        row_stride(picture.strides()[1]),
        column_stride(picture.strides()[2]) {
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) {
        darkest = std::min(darkest, at(y, x));
        lightest = std::max(lightest, at(y, x));
      }
    }
  }

  int at(int64_t y, int64_t x) const { return start[y * row_stride + x * column_stride]; }

  /// JPEG leaves a plain picture a little uneven.
  bool is_plain() const { return lightest - darkest <= 2; }

  /// The ground is what most of the edge shows. It is compared with the ink, and not with white,
  /// because paper is grey in a photo.
  bool has_light_ground() const {
    int64_t votes = 0;
    const auto vote = [&](int value) { votes += 2 * value > darkest + lightest ? 1 : -1; };
    for (int64_t x = 0; x < width; ++x) {
      for (const int64_t y : {int64_t{0}, height - 1}) vote(at(y, x));
    }
    for (int64_t y = 0; y < height; ++y) {
      for (const int64_t x : {int64_t{0}, width - 1}) vote(at(y, x));
    }
    return votes > 0;
  }

  const uint8_t* start;
  int64_t height;
  int64_t width;
  int64_t row_stride;
  int64_t column_stride;
  int darkest = 255;
  int lightest = 0;
};

/// Only pictures that are mostly black have so low a mean: MNIST's is 0.13, and photos' near 0.45.
bool is_mostly_black(const data::Normalization& normalization) {
  return std::ranges::all_of(normalization.mean, [](double mean) { return mean < 0.3; });
}

}  // namespace

void tell_user(const char* kind, const std::string& text) {
  std::cerr << fmt::format("lockstep: {}: {}\n", kind, internal::escape_controls(text));
}

PictureWarnings::PictureWarnings(const vision::ModelCard& card, bool inverts)
    : expects_dark_ground_(is_mostly_black(card.normalization)), inverts_(inverts) {}

void PictureWarnings::check(const std::string& path, const Tensor& picture) {
  bool is_blank = true;
  bool is_on_light_ground = expects_dark_ground_;
  for (int64_t channel = 0; channel < picture.size(0); ++channel) {
    const Plane plane(picture, channel);
    is_blank &= plane.is_plain();
    is_on_light_ground &= plane.has_light_ground();
  }
  if (is_blank) {
    if (++blank_ > most_named) return;
    tell_user("warning", path +
                             " reads as blank: the part that the model sees has one colour; "
                             "transparency is dropped, so give a drawing a solid background");
  } else if (is_on_light_ground && ++on_light_ground_ <= most_named) {
    tell_user(
        "warning",
        path + (inverts_ ? " is light on dark already, as the model's pictures were; leave "
                           "out --invert"
                         : " is dark on light, but the model saw light on black; add --invert"));
  }
}

void PictureWarnings::count_the_rest() const {
  if (blank_ > most_named)
    tell_user("warning", fmt::format("in all, {} pictures read as blank", blank_));
  if (on_light_ground_ > most_named) {
    tell_user("warning", fmt::format("in all, {} pictures need {}--invert", on_light_ground_,
                                     inverts_ ? "no " : ""));
  }
}

}  // namespace lockstep::cli
