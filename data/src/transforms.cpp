#include "lockstep/data/transforms.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"

#include "picture.h"

namespace lockstep::data {
namespace {

using internal::reject;
using internal::require;

PictureView<uint8_t> view_picture(std::string_view transform, const Tensor& picture) {
  require(picture.dtype() == DType::uint8 && picture.ndim() == 3,
          "{}: expected a uint8 picture [C, H, W], not {} {}", transform, picture.dtype(),
          picture.shape());
  return PictureView<uint8_t>(picture);
}

/// Channels-last, so that it goes into a batch with a single copy.
Tensor empty_picture(int64_t channels, Size2d size) {
  return Tensor::empty({size.height, size.width, channels}, {.dtype = DType::uint8})
      .permute({2, 0, 1});
}

/// The window may reach beyond the picture, and is black there.
Tensor crop(PictureView<uint8_t> view, int64_t top, int64_t left, Size2d size) {
  Tensor result = empty_picture(view.channels, size);
  auto* out = result.mutable_data<uint8_t>();
  std::fill_n(out, result.numel(), 0);

  const int64_t first_row = std::max<int64_t>(top, 0);
  const int64_t first_column = std::max<int64_t>(left, 0);
  const int64_t rows = std::min(top + size.height, view.height) - first_row;
  const int64_t columns = std::min(left + size.width, view.width) - first_column;
  if (rows > 0 && columns > 0) {
    const int64_t first_pixel = (first_row - top) * size.width + (first_column - left);
    view.crop(first_row, first_column, {rows, columns});
    view.copy_to(out + first_pixel * view.channels, size.width * view.channels);
  }
  return result;
}

}  // namespace

Transform random_crop(Size2d size, Size2d padding) {
  if (size.height < 1 || size.width < 1 || padding.height < 0 || padding.width < 0) {
    reject("random_crop: needs a positive size and no negative padding, not {} x {} and {} x {}",
           size.height, size.width, padding.height, padding.width);
  }
  return [size, padding](const Tensor& picture, Rng& rng) {
    const auto view = view_picture("random_crop", picture);
    const int64_t spare_rows = view.height + 2 * padding.height - size.height;
    const int64_t spare_columns = view.width + 2 * padding.width - size.width;
    if (spare_rows < 0 || spare_columns < 0) {
      reject("random_crop: cannot cut {} x {} from a picture {} with padding {} x {}", size.height,
             size.width, picture.shape(), padding.height, padding.width);
    }
    const int64_t top = rng.below(spare_rows + 1) - padding.height;
    const int64_t left = rng.below(spare_columns + 1) - padding.width;
    return crop(view, top, left, size);
  };
}

Transform random_horizontal_flip(double probability) {
  const bool is_probability = probability >= 0 && probability <= 1;
  if (!is_probability) {
    reject("random_horizontal_flip: the probability must be from 0 to 1, not {}", probability);
  }
  return [probability](const Tensor& picture, Rng& rng) {
    auto view = view_picture("random_horizontal_flip", picture);
    if (rng.uniform() >= probability) return picture;
    Tensor result = empty_picture(view.channels, {view.height, view.width});
    view.mirror();
    view.copy_to(result.mutable_data<uint8_t>(), view.width * view.channels);
    return result;
  };
}

Transform compose(std::vector<Transform> transforms) {
  for (size_t i = 0; i < transforms.size(); ++i) {
    require(transforms[i] != nullptr, "compose: transform {} is empty", i);
  }
  return [transforms = std::move(transforms)](const Tensor& picture, Rng& rng) {
    Tensor result = picture;
    for (const Transform& transform : transforms) result = transform(result, rng);
    return result;
  };
}

}  // namespace lockstep::data
