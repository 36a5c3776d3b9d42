#include "loader/cutouts.h"

#include <algorithm>
#include <cstring>

#include "lockstep/data/picture_file.h"
#include "lockstep/internal/gpu_input.h"

#include "loader/sample_reader.h"

namespace lockstep::data {
namespace {

using internal::Cutout;

/// What crops and flips have left of a picture's rows, or of its columns.
struct CroppedAxis {
  explicit CroppedAxis(int64_t length) : size(length), shown(length) {}

  void crop(int64_t start, int64_t length) {
    const int64_t cut = std::clamp<int64_t>(start - first, 0, shown);
    source += cut * direction;
    first = std::clamp<int64_t>(first - start, 0, length);
    shown = std::min(shown - cut, length - first);
    size = length;
  }

  void mirror() {
    source += std::max<int64_t>(shown - 1, 0) * direction;
    first = size - first - shown;
    direction = -direction;
  }

  int64_t size;
  /// So many positions from `first` on show the picture, from `source` on. The others are black.
  int64_t shown;
  int64_t first = 0;
  int64_t source = 0;
  int64_t direction = 1;
};

struct CroppedPicture {
  void apply(const RandomCrop& step, Rng& rng) { crop(step.choose(channels, size(), rng)); }
  void apply(const CenterCrop& step, Rng& /*rng*/) { crop(central_box(size(), step.size)); }
  void apply(const RandomFlip& step, Rng& rng) {
    if (step.choose(rng)) columns.mirror();
  }

  void crop(const Box& box) {
    rows.crop(box.top, box.size.height);
    columns.crop(box.left, box.size.width);
  }

  Size2d size() const { return {rows.size, columns.size}; }

  Cutout cutout(int64_t label, int64_t picture, const Strides& strides) const {
    const int64_t source =
        picture * strides[0] + rows.source * strides[2] + columns.source * strides[3];
    return {.label = label,
            .source = rows.shown > 0 && columns.shown > 0 ? static_cast<int32_t>(source) : 0,
            .is_mirrored = columns.direction < 0 ? 1 : 0,
            .top = static_cast<int32_t>(rows.first),
            .left = static_cast<int32_t>(columns.first),
            .height = static_cast<int32_t>(rows.shown),
            .width = static_cast<int32_t>(columns.shown)};
  }

  int64_t channels;
  CroppedAxis rows;
  CroppedAxis columns;
};

}  // namespace

std::optional<CutoutPlanner> CutoutPlanner::of(const Dataset& dataset,
                                               const LoaderOptions& options) {
  CutoutPlanner planner(dataset, options.seed);
  if (!options.transform) return planner;
  const Transform whole = compose({options.transform});
  for (const Transform& step : whole.target<Composition>()->steps) {
    if (const auto* crop = step.target<RandomCrop>()) {
      planner.steps_.emplace_back(*crop);
    } else if (const auto* centre = step.target<CenterCrop>()) {
      planner.steps_.emplace_back(*centre);
    } else if (const auto* flip = step.target<RandomFlip>()) {
      planner.steps_.emplace_back(*flip);
    } else {
      return std::nullopt;
    }
  }
  return planner;
}

std::optional<CutoutPlanner::Plan> CutoutPlanner::plan(const ResidentPictures& pictures,
                                                       int64_t epoch,
                                                       std::span<const int64_t> indices) const {
  constexpr int64_t longest_side = 1 << 15;  // The kernel counts a sample's pixels in 32 bits.
  constexpr int64_t words = sizeof(Cutout) / sizeof(int64_t);
  const Tensor& set = pictures.on_gpu();
  const CroppedPicture whole{set.size(1), CroppedAxis(set.size(2)), CroppedAxis(set.size(3))};

  Tensor cutouts = Tensor::empty({std::ssize(indices), words}, {.dtype = DType::int64});
  auto* next = cutouts.mutable_data<int64_t>();
  CroppedPicture cropped = whole;
  for (const int64_t index : indices) {
    Sample sample;
    try {
      sample = internal::read_sample(*dataset_, index);
    } catch (const BadPicture&) {
      return std::nullopt;
    }
    const std::optional<int64_t> picture = pictures.find(sample);
    if (!picture) return std::nullopt;

    Rng rng = sample_rng(seed_, epoch, index);
    cropped = whole;
    for (const Step& step : steps_)
      std::visit([&](const auto& one) { cropped.apply(one, rng); }, step);
    if (std::max(cropped.rows.size, cropped.columns.size) > longest_side) return std::nullopt;
    const Cutout cutout = cropped.cutout(sample.label, *picture, set.strides());
    std::memcpy(next, &cutout, sizeof(cutout));
    next += words;
  }
  return Plan{cutouts,
              {std::ssize(indices), whole.channels, cropped.rows.size, cropped.columns.size}};
}

}  // namespace lockstep::data
