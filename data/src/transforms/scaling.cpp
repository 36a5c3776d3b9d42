#include <algorithm>
#include <cmath>

#include "lockstep/internal/check.h"
#include "lockstep/internal/elementary.h"

#include "pictures/pixels.h"
#include "transforms/steps.h"

namespace lockstep::data {
namespace {

namespace elementary = internal::elementary;
using internal::reject;
using Range = std::pair<double, double>;

/// Python's round(): a half goes to the even side.
int64_t round_to_even(double value) {
  return std::llrint(std::min(value, 1e18));
}

double uniform_in(double low, double high, Rng& rng) {
  return low + (high - low) * rng.uniform();
}

Box random_box(Size2d picture, Range scale, Range ratio, Rng& rng) {
  const auto height = static_cast<double>(picture.height);
  const auto width = static_cast<double>(picture.width);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = height * width * uniform_in(scale.first, scale.second, rng);
    const double aspect = elementary::exp(
        uniform_in(elementary::log(ratio.first), elementary::log(ratio.second), rng));
    const Size2d size(round_to_even(std::sqrt(area / aspect)),
                      round_to_even(std::sqrt(area * aspect)));
    if (size.height < 1 || size.height > picture.height) continue;
    if (size.width < 1 || size.width > picture.width) continue;
    const int64_t top = rng.below(picture.height - size.height + 1);
    return {top, rng.below(picture.width - size.width + 1), size};
  }

  Size2d size = picture;
  if (width / height < ratio.first) {
    size.height = std::max<int64_t>(round_to_even(width / ratio.first), 1);
  } else if (width / height > ratio.second) {
    size.width = std::max<int64_t>(round_to_even(height * ratio.second), 1);
  }
  return {(picture.height - size.height) / 2, (picture.width - size.width) / 2, size};
}

void check_range(std::string_view name, Range range) {
  const bool valid = range.first >= 0 && range.first <= range.second && range.second > 0 &&
                     std::isfinite(range.second) && (name == "scale" || range.first > 0);
  if (!valid) {
    reject("random_resized_crop: the {} must be a positive range from low to high, not {} to {}",
           name, range.first, range.second);
  }
}

}  // namespace

Box central_box(Size2d picture, Size2d size) {
  const auto start = [](int64_t spare) {
    return spare < 0 ? spare / 2 : round_to_even(static_cast<double>(spare) / 2);
  };
  return {start(picture.height - size.height), start(picture.width - size.width), size};
}

Resampling Scaling::plan(Size2d picture, Rng& rng) const {
  internal::require(picture.height > 0 && picture.width > 0, "{}: the picture is empty", name);
  const auto [source, scaled] = choose(picture, rng);
  const Box window = central_box(scaled, centre.value_or(scaled));
  if (window.size.width > Pixels::limit / window.size.height) {
    reject("{}: a picture of {} x {} would become {} x {}, more than the limit of {} pixels", name,
           picture.width, picture.height, window.size.width, window.size.height, Pixels::limit);
  }
  return {source, scaled, window};
}

Tensor Scaling::operator()(const Tensor& picture, Rng& rng) const {
  const auto view = view_picture(name, picture);
  return resample(view, plan({view.height, view.width}, rng));
}

Transform random_resized_crop(Size2d size, Range scale, Range ratio) {
  if (size.height < 1 || size.width < 1) {
    reject("random_resized_crop: needs a positive size, not {} x {}", size.height, size.width);
  }
  check_range("scale", scale);
  check_range("ratio", ratio);
  return Scaling{"random_resized_crop", [=](Size2d picture, Rng& rng) {
                   return Scaling::Choice{random_box(picture, scale, ratio, rng), size};
                 }};
}

Transform resize(int64_t short_side) {
  if (short_side < 1 || short_side > Pixels::limit) {
    reject("resize: the short side must be from 1 to {}, not {}", Pixels::limit, short_side);
  }
  return Scaling{"resize", [short_side](Size2d picture, Rng& /*rng*/) {
                   const int64_t shorter = std::min(picture.height, picture.width);
                   return Scaling::Choice{{0, 0, picture},
                                          {short_side * picture.height / shorter,
                                           short_side * picture.width / shorter}};
                 }};
}

}  // namespace lockstep::data
