#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "lockstep/data/transforms.h"

#include "transforms/resample.h"

// The transforms that compose() and the loader recognise, to skip work whose result is cut away,
// or to leave it to a GPU.

namespace lockstep::data {

PictureView<uint8_t> view_picture(std::string_view transform, const Tensor& picture);

/// The window may reach beyond the picture, and is black there.
Tensor crop(PictureView<uint8_t> view, int64_t top, int64_t left, Size2d size);

/// Where center_crop cuts. The box reaches beyond a picture that is too small.
Box central_box(Size2d picture, Size2d size);

struct RandomCrop {
  /// The box may reach into the padding.
  Box choose(int64_t channels, Size2d picture, Rng& rng) const;
  Tensor operator()(const Tensor& picture, Rng& rng) const;

  Size2d size;
  Size2d padding;
};

struct RandomFlip {
  bool choose(Rng& rng) const { return rng.uniform() < probability; }
  Tensor operator()(const Tensor& picture, Rng& rng) const;

  double probability;
};

struct CenterCrop {
  Tensor operator()(const Tensor& picture, Rng& rng) const;

  Size2d size;
};

/// A transform that decides what to do from the size of the picture alone.
struct Scaling {
  struct Choice {
    Box source;
    Size2d scaled;
  };

  Resampling plan(Size2d picture, Rng& rng) const;
  Tensor operator()(const Tensor& picture, Rng& rng) const;

  std::string_view name;
  std::function<Choice(Size2d, Rng&)> choose;
  /// The size of a center_crop that follows.
  std::optional<Size2d> centre{};
};

struct Composition {
  Tensor operator()(const Tensor& picture, Rng& rng) const;

  /// None is itself a Composition.
  std::vector<Transform> steps;
};

}  // namespace lockstep::data
