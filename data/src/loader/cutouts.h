#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "lockstep/data/loader.h"

#include "loader/resident_pictures.h"
#include "transforms/steps.h"

namespace lockstep::data {

/// Makes the choices of a transform that only crops and flips, and leaves the pixels to a GPU.
class CutoutPlanner {
 public:
  struct Plan {
    Tensor cutouts;  ///< An internal::Cutout for each sample, on the CPU.
    Shape shape;     ///< Of the batch.
  };

  /// Nothing if the transform does anything else.
  static std::optional<CutoutPlanner> of(const Dataset& dataset, const LoaderOptions& options);

  /// Nothing unless all the samples are among `pictures`.
  std::optional<Plan> plan(const ResidentPictures& pictures, int64_t epoch,
                           std::span<const int64_t> indices) const;

 private:
  using Step = std::variant<RandomCrop, CenterCrop, RandomFlip>;

  CutoutPlanner(const Dataset& dataset, uint64_t seed) : dataset_(&dataset), seed_(seed) {}

  const Dataset* dataset_;
  uint64_t seed_;
  std::vector<Step> steps_;
};

}  // namespace lockstep::data
