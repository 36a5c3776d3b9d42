#include "lockstep/data/transforms.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"

#include "transforms/steps.h"

namespace lockstep::data {
namespace {

using internal::reject;
using internal::require;

void add_step(std::vector<Transform>& steps, Transform step) {
  auto* scaling = steps.empty() ? nullptr : steps.back().target<Scaling>();
  const auto* centre = step.target<CenterCrop>();
  // Scaling all of a long, thin picture could take gigabytes.
  if (scaling && centre && !scaling->centre) {
    scaling->centre = centre->size;
  } else {
    steps.push_back(std::move(step));
  }
}

}  // namespace

PictureView<uint8_t> view_picture(std::string_view transform, const Tensor& picture) {
  require(picture.dtype() == DType::uint8 && picture.ndim() == 3,
          "{}: expected a uint8 picture [C, H, W], not {} {}", transform, picture.dtype(),
          picture.shape());
  return PictureView<uint8_t>(picture);
}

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

Box RandomCrop::choose(int64_t channels, Size2d picture, Rng& rng) const {
  const int64_t spare_rows = picture.height + 2 * padding.height - size.height;
  const int64_t spare_columns = picture.width + 2 * padding.width - size.width;
  if (spare_rows < 0 || spare_columns < 0) {
    reject("random_crop: cannot cut {} x {} from a picture {} with padding {} x {}", size.height,
           size.width, Shape{channels, picture.height, picture.width}, padding.height,
           padding.width);
  }
  const int64_t top = rng.below(spare_rows + 1) - padding.height;
  const int64_t left = rng.below(spare_columns + 1) - padding.width;
  return {top, left, size};
}

Tensor RandomCrop::operator()(const Tensor& picture, Rng& rng) const {
  const auto view = view_picture("random_crop", picture);
  const Box box = choose(view.channels, {view.height, view.width}, rng);
  return crop(view, box.top, box.left, size);
}

Transform random_crop(Size2d size, Size2d padding) {
  if (size.height < 1 || size.width < 1 || padding.height < 0 || padding.width < 0) {
    reject("random_crop: needs a positive size and no negative padding, not {} x {} and {} x {}",
           size.height, size.width, padding.height, padding.width);
  }
  return RandomCrop{size, padding};
}

Tensor CenterCrop::operator()(const Tensor& picture, Rng& /*rng*/) const {
  const auto view = view_picture("center_crop", picture);
  const Box box = central_box({view.height, view.width}, size);
  return crop(view, box.top, box.left, size);
}

Transform center_crop(Size2d size) {
  if (size.height < 1 || size.width < 1) {
    reject("center_crop: needs a positive size, not {} x {}", size.height, size.width);
  }
  return CenterCrop{size};
}

Tensor RandomFlip::operator()(const Tensor& picture, Rng& rng) const {
  auto view = view_picture("random_horizontal_flip", picture);
  if (!choose(rng)) return picture;
  view.mirror();
  return copy_picture(view);
}

Transform random_horizontal_flip(double probability) {
  const bool is_probability = probability >= 0 && probability <= 1;
  if (!is_probability) {
    reject("random_horizontal_flip: the probability must be from 0 to 1, not {}", probability);
  }
  return RandomFlip{probability};
}

Tensor Composition::operator()(const Tensor& picture, Rng& rng) const {
  Tensor result = picture;
  for (const Transform& step : steps) result = step(result, rng);
  return result;
}

Transform compose(std::vector<Transform> transforms) {
  Composition all;
  for (size_t i = 0; i < transforms.size(); ++i) {
    require(transforms[i] != nullptr, "compose: transform {} is empty", i);
    if (auto* nested = transforms[i].target<Composition>()) {
      for (Transform& step : nested->steps) add_step(all.steps, std::move(step));
    } else {
      add_step(all.steps, std::move(transforms[i]));
    }
  }
  return all;
}

}  // namespace lockstep::data
