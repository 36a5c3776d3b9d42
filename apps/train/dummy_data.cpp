#include "train/dummy_data.h"

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

namespace lockstep::train {
namespace {

constexpr int64_t validation_samples = 200;
constexpr int64_t distinct_pictures = 31;

}  // namespace

DummyShape dummy_shape_for(const std::string& dataset) {
  if (dataset.empty()) return {1'281'167, 1000, 3, 256};
  if (dataset.starts_with("cifar")) return {50'000, dataset == "cifar100" ? 100 : 10, 3, 32};
  return {60'000, 10, 1, 28};
}

DummyData::DummyData(const DummyShape& shape, data::Split split)
    : size_(split == data::Split::train ? shape.training_samples : validation_samples),
      classes_(shape.classes) {
  Rng rng;
  const Tensor noise = rand({distinct_pictures, shape.channels, shape.side, shape.side}, rng,
                            {.layout = Layout::channels_last});
  pictures_ = (noise * 256).to(DType::uint8);
}

data::Sample DummyData::get(int64_t index) const {
  return {pictures_.select(0, index % distinct_pictures), index % classes_};
}

std::vector<std::string> DummyData::class_names() const {
  std::vector<std::string> names(classes_);
  for (int64_t label = 0; label < classes_; ++label) names[label] = std::to_string(label);
  return names;
}

}  // namespace lockstep::train
