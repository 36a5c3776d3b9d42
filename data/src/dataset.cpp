#include "lockstep/data/dataset.h"

#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::data {

using internal::require;

TensorDataset::TensorDataset(Tensor images, const Tensor& labels,
                             std::vector<std::string> class_names)
    : images_(std::move(images)), class_names_(std::move(class_names)) {
  require(images_.defined() && labels.defined(), "TensorDataset: a tensor is undefined");
  require(images_.device() == Device::cpu(), "TensorDataset: the images are on {}, not the CPU",
          images_.device());
  require((images_.dtype() == DType::uint8 && images_.ndim() == 4) ||
              (images_.dtype() == DType::float32 && images_.ndim() >= 1),
          "TensorDataset: images must be uint8 [N, C, H, W] or float32 [N, ...], not {} {}",
          images_.dtype(), images_.shape());
  require(!is_floating(labels.dtype()) && labels.shape() == Shape{images_.size(0)},
          "TensorDataset: images {} need integer labels [{}], not {} {}", images_.shape(),
          images_.size(0), labels.dtype(), labels.shape());

  const std::vector<int64_t> values = labels.to_vector<int64_t>();
  for (size_t i = 0; i < values.size() && !class_names_.empty(); ++i) {
    require(values[i] >= 0 && values[i] < std::ssize(class_names_),
            "TensorDataset: sample {} has label {}, but {} classes are named", i, values[i],
            class_names_.size());
  }
  labels_ = Tensor::from(values);
}

Sample TensorDataset::get(int64_t index) const {
  require(index >= 0 && index < size(), "there is no sample {} in a data set of {}", index, size());
  return {.image = images_.select(0, index), .label = labels_.data<int64_t>()[index]};
}

}  // namespace lockstep::data
