#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/indexing_ops.h"
#include "lockstep/internal/layout.h"
#include "lockstep/tensor/indexing.h"
#include "lockstep/tensor/ops.h"

namespace lockstep {
namespace {

/// What is added at the two ends of a dimension, or if negative, taken away.
struct Margins {
  int dim;
  int64_t before;
  int64_t after;

  Margins added() const { return {dim, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)}; }
  Margins cropped() const { return Margins{dim, -before, -after}.added(); }
  Tensor inside(const Tensor& x) const { return x.slice(dim, before, x.size(dim) - after); }
};

std::vector<Margins> margins_from(const std::vector<int64_t>& widths, int ndim) {
  internal::require(widths.size() % 2 == 0 && std::ssize(widths) / 2 <= ndim,
                    "pad: expected two widths for each of at most {} dimensions, but got {}", ndim,
                    widths);
  std::vector<Margins> all(widths.size() / 2);
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] = {ndim - 1 - static_cast<int>(i), widths[2 * i], widths[2 * i + 1]};
  }
  return all;
}

void check_margins(const Margins& margins, const Shape& shape, PadMode mode) {
  constexpr int64_t widest = int64_t{1} << 56;  // Beyond any tensor, and far from overflow.
  const auto [dim, before, after] = margins;
  const int64_t size = shape[dim];
  const auto [least, most] = std::minmax({before, after});
  internal::require(-size <= least && most < widest && size + before + after >= 0,
                    "pad: the widths {} and {} do not fit dimension {} of {}", before, after, dim,
                    shape);
  internal::require(mode != PadMode::reflect || most <= 0 || most < size,
                    "pad: to reflect, a width must be less than dimension {} of {}, but is {}", dim,
                    shape, most);
  internal::require(mode != PadMode::replicate || most <= 0 || size > 0,
                    "pad: dimension {} of {} has nothing to replicate", dim, shape);
}

/// Calls `visit` with each border of `padded` along one dimension, and the part that it repeats.
template <typename Visit>
void for_each_border(const Tensor& padded, const Margins& margins, PadMode mode,
                     const Visit& visit) {
  const auto [dim, before, after] = margins;
  const int64_t end = padded.size(dim) - after;
  const bool reflects = mode == PadMode::reflect;
  if (before > 0) {
    visit(padded.slice(dim, 0, before), reflects ? padded.slice(dim, before + 1, 2 * before + 1)
                                                 : padded.slice(dim, before, before + 1));
  }
  if (after > 0) {
    visit(padded.slice(dim, end, end + after),
          reflects ? padded.slice(dim, end - 1 - after, end - 1) : padded.slice(dim, end - 1, end));
  }
}

}  // namespace

// Cropping comes last, so that a border can repeat what is cropped, as in PyTorch.
Tensor pad(const Tensor& x, const std::vector<int64_t>& widths, const PadOptions& options) {
  const PadMode mode = options.mode;
  internal::require(mode == PadMode::constant || options.value.real() == 0,
                    "pad: only the constant mode takes a value, but got {}", options.value.real());
  const std::vector<Margins> all = margins_from(widths, x.ndim());
  Shape shape = x.shape();
  for (const Margins& margins : all) {
    check_margins(margins, x.shape(), mode);
    shape[margins.dim] += margins.added().before + margins.added().after;
  }

  // From the middle outwards, each dimension's borders span those that are already there.
  const Tensor padded =
      internal::empty_in_order(shape, internal::memory_order(x), x.dtype(), x.device());
  std::vector<Tensor> shells(all.size() + 1, padded);
  for (size_t i = 0; i < all.size(); ++i) shells[i + 1] = all[i].added().inside(shells[i]);
  shells.back().copy_from(x);
  for (size_t i = all.size(); i-- > 0;) {
    for_each_border(shells[i], all[i].added(), mode, [&](Tensor border, const Tensor& original) {
      if (mode == PadMode::constant) {
        border.fill(options.value);
      } else {
        border.copy_from(mode == PadMode::reflect ? flip(original, {all[i].dim}) : original);
      }
    });
  }

  Tensor result = padded;
  for (const Margins& margins : all) result = margins.cropped().inside(result);
  return result.shape() == shape ? padded : result.clone();
}

Tensor internal::pad_backward(const Tensor& grad, const std::vector<int64_t>& widths,
                              PadMode mode) {
  std::vector<int64_t> restored = widths;
  for (int64_t& width : restored) width = std::max<int64_t>(-width, 0);
  Tensor sums = pad(grad.to(DType::float32), restored);
  for (const Margins& margins : margins_from(widths, grad.ndim())) {
    const Dims along{margins.dim};
    for_each_border(sums, margins.added(), mode, [&](const Tensor& border, Tensor original) {
      if (mode == PadMode::reflect) original += flip(border, along);
      if (mode == PadMode::replicate) original += sum(border, along, true);
    });
    sums = margins.added().inside(sums);
  }
  return sums;
}

}  // namespace lockstep
