#include <algorithm>
#include <cmath>
#include <string_view>

#include "lockstep/data/augmentation.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/elementary.h"
#include "lockstep/internal/host_draws.h"
#include "lockstep/tensor/ops.h"

// No choice here is a branch, and no tensor comes from the host, so that a CUDA graph can hold it.

namespace lockstep::data {
namespace {

void check_pictures(std::string_view name, const Tensor& images) {
  internal::require(images.defined(), "{}: the images are undefined", name);
  internal::require(is_floating(images.dtype()) && images.ndim() == 4 && images.numel() > 0,
                    "{}: expected floating-point pictures [N, C, H, W], not {} {}", name,
                    images.dtype(), images.shape());
}

/// Tensor::arange() as float32, made on the device: window i of the steps holds i ones.
Tensor positions_on(Device device, int64_t count) {
  Tensor steps = Tensor::zeros({2 * count}, {.device = device});
  steps.slice(0, count, 2 * count).fill(1);
  return sum(steps.as_strided({count, count}, {1, 1}), {1});
}

Tensor whole_part(const Tensor& x) {
  return x.to(DType::int64).to(DType::float32);
}

/// Each member has one element, or one for each picture.
struct Boxes {
  /// 0 inside them and 1 outside: a channels-last picture for each box, of the images' type.
  Tensor outside_in(const Tensor& images) const {
    const auto outside = [&](const Tensor& start, const Tensor& length, const Tensor& positions) {
      const Tensor offset = positions - start.reshape({-1, 1, 1});
      return maximum(less(offset, 0), greater_equal(offset, length.reshape({-1, 1, 1})))
          .to(images.dtype());
    };
    const int64_t channels = images.size(1);
    const Tensor rows = positions_on(images.device(), images.size(2)).unsqueeze(1);
    const Tensor columns = positions_on(images.device(), images.size(3)).unsqueeze(1);
    // With a column for each value, the innermost loops are as long as a row.
    const Tensor along_row = columns.expand({columns.size(0), channels}).flatten();
    return maximum(outside(left, width, along_row), outside(top, height, rows))
        .reshape({-1, rows.size(0), columns.size(0), channels})
        .permute({0, 3, 1, 2});
  }

  Tensor top;
  Tensor left;
  Tensor height;
  Tensor width;
};

/// All attempts are made at once, and each picture takes its first that fits.
Boxes boxes_to_erase(const Tensor& images, Rng& rng, const RandomErasingOptions& options) {
  constexpr int64_t attempts = 10;
  const int64_t count = images.size(0);
  const int64_t rows = images.size(2);
  const int64_t columns = images.size(3);
  const auto uniform = [&](int64_t draws, double least, double most) {
    return rand({draws, count}, rng, {.device = images.device()}) * (most - least) + least;
  };
  const Tensor area =
      uniform(attempts, options.scale.first, options.scale.second) * (rows * columns);
  const Tensor ratio = exp(uniform(attempts, internal::elementary::log(options.ratio.first),
                                   internal::elementary::log(options.ratio.second)));
  const Tensor heights = whole_part(minimum(sqrt(area * ratio) + 0.5, rows));
  const Tensor widths = whole_part(minimum(sqrt(area / ratio) + 0.5, columns));

  const Tensor is_erased = less(uniform(1, 0, 1), options.probability);
  const Tensor fits = (less(heights, rows) * less(widths, columns) * is_erased).to(DType::float32);
  const Tensor attempt = positions_on(images.device(), attempts).unsqueeze(1);
  const Tensor is_taken = fits * equal(attempt, argmax(fits, 0));
  const Tensor height = sum(heights * is_taken, {0});
  const Tensor width = sum(widths * is_taken, {0});
  const Tensor top = whole_part(uniform(1, 0, 1) * (rows + 1 - height));
  const Tensor left = whole_part(uniform(1, 0, 1) * (columns + 1 - width));
  return {top, left, height, width};
}

/// Beta(alpha, alpha) is 1/2 + t / (2 sqrt(2 alpha + t^2)) for Student's t with 2 alpha degrees of
/// freedom, which is sqrt(2 alpha (u^(-1/alpha) - 1)) cos(pi v) for uniform u and v.
double symmetric_beta(double alpha, Rng& rng) {
  using namespace internal;
  const double spread = elementary::exp(-elementary::log(1 - rng.uniform()) / alpha) - 1;
  // Never 0, since the spread may be infinite.
  const double cosine =
      elementary::sin_cos_pi((static_cast<double>(rng.next() >> 32) + 0.5) * 0x1p-32).cos;
  if (spread == 0) return 0.5;
  return 0.5 + cosine / (2 * std::sqrt(cosine * cosine + 1 / spread));
}

/// A box's start and length along one side, once it is cut to the picture.
std::pair<float, float> span_to_paste(int64_t side, double share, Rng& rng) {
  const int64_t centre = rng.below(side);
  const auto reach = static_cast<int64_t>(share / 2 * static_cast<double>(side));
  const int64_t start = std::max<int64_t>(centre - reach, 0);
  return {start, std::min(centre + reach, side) - start};
}

/// Lambda, a sample's own weight outside the box, and the box's top, left, height and width.
std::vector<float> choose_mix(const MixOptions& options, Size2d picture, Rng& rng) {
  const bool blends = options.cutmix_alpha == 0 || (options.mixup_alpha > 0 && rng.uniform() < 0.5);
  if (blends) {
    const auto lambda =
        static_cast<float>(options.mixup_alpha > 0 ? symmetric_beta(options.mixup_alpha, rng) : 1);
    return {lambda, lambda, 0, 0, 0, 0};
  }
  const double share_of_side = std::sqrt(1 - symmetric_beta(options.cutmix_alpha, rng));
  const auto [top, height] = span_to_paste(picture.height, share_of_side, rng);
  const auto [left, width] = span_to_paste(picture.width, share_of_side, rng);
  const double pasted =
      double{height} * width / static_cast<double>(picture.height * picture.width);
  return {static_cast<float>(1 - pasted), 1, top, left, height, width};
}

Tensor rolled_by_one(const Tensor& batch) {
  const int64_t count = batch.size(0);
  Tensor rolled = Tensor::empty_like(batch);
  rolled.slice(0, 0, 1).copy_from(batch.slice(0, count - 1, count));
  rolled.slice(0, 1, count).copy_from(batch.slice(0, 0, count - 1));
  return rolled;
}

}  // namespace

Tensor random_erasing(const Tensor& images, Rng& rng, const RandomErasingOptions& options) {
  const auto& [probability, scale, ratio] = options;
  const bool is_probability = probability >= 0 && probability <= 1;
  if (!is_probability)
    internal::reject("random_erasing: the probability must be from 0 to 1, not {}", probability);
  const bool has_bounds = scale.first >= 0 && scale.first <= scale.second && scale.second <= 1 &&
                          ratio.first >= 1e-6 && ratio.first <= ratio.second && ratio.second <= 1e6;
  if (!has_bounds) {
    internal::reject(
        "random_erasing: the scale must rise within 0 to 1, and the ratio within 1e-6 to 1e6, but "
        "they are {} to {} and {} to {}",
        scale.first, scale.second, ratio.first, ratio.second);
  }
  check_pictures("random_erasing", images);
  Tensor erased = boxes_to_erase(images, rng, options).outside_in(images);
  return erased *= images;
}

MixedBatch mix_batch(const Tensor& images, const Tensor& labels, Rng& rng,
                     const MixOptions& options) {
  for (const double alpha : {options.mixup_alpha, options.cutmix_alpha}) {
    if (!std::isfinite(alpha) || alpha < 0)
      internal::reject("mix_batch: an alpha must be finite and at least 0, not {}", alpha);
  }
  internal::require(images.defined() && labels.defined(), "mix_batch: a tensor is undefined");
  internal::require(
      is_floating(images.dtype()) && images.ndim() > 0 && labels.ndim() > 0 && images.size(0) > 0 &&
          images.size(0) == labels.size(0),
      "mix_batch: expected floating-point samples and as many labels, not {} {} and {}",
      images.dtype(), images.shape(), labels.shape());
  const bool may_paste = options.cutmix_alpha > 0;
  if (may_paste) check_pictures("mix_batch with CutMix", images);

  const Size2d picture = may_paste ? Size2d(images.size(2), images.size(3)) : Size2d(0);
  const std::vector<Tensor> choice = internal::draw_on_host(
      rng, images.device(), 6, [=](Rng& own) { return choose_mix(options, picture, own); });
  Tensor weight = choice[1];
  if (may_paste)
    weight = Boxes{choice[2], choice[3], choice[4], choice[5]}.outside_in(images) * weight;

  Tensor mixed = rolled_by_one(images);
  mixed *= 1 - weight;
  mixed += images * weight;
  return {mixed, labels, rolled_by_one(labels), choice[0]};
}

}  // namespace lockstep::data
