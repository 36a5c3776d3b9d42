#include "lockstep/data/dataset.h"

#include <utility>

#include "lockstep/data/picture_file.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/stall.h"

#include "loader/resident_pictures.h"
#include "named_tensors.h"

namespace lockstep::data {

using internal::require;

namespace {

void require_sample_index(int64_t index, int64_t size) {
  require(index >= 0 && index < size, "there is no sample {} in a data set of {}", index, size);
}

void hash_tensor(internal::Digest& digest, const Tensor& tensor) {
  if (tensor.defined()) {
    digest.add(fmt::format("{} {}", tensor.dtype(), tensor.shape())).add_elements(tensor);
  }
  digest.add(";");
}

void hash_named_tensors(internal::Digest& digest, const std::map<std::string, Tensor>& tensors) {
  for (const auto& [name, tensor] : tensors) {
    hash_tensor(digest.add(fmt::format("{}:{}", name.size(), name)), tensor);
  }
}

}  // namespace

// Checkpoints hold the fingerprints in this file, so what goes into them cannot change.
std::string Dataset::content_fingerprint() const {
  constexpr int64_t most_samples_read = 256;
  const int64_t count = size();
  const int64_t stride = (count - 1) / most_samples_read + 1;
  internal::Digest digest;
  digest.add(fmt::format("{};", count));
  for (int64_t index = 0; index < count; index += stride) {
    Sample sample;
    try {
      sample = internal::read_sample(*this, index);
    } catch (const BadPicture&) {
      continue;
    }
    digest.add(fmt::format("{} {} {};", index, sample.label, sample.tensors.size()));
    hash_tensor(digest, sample.image);
    hash_named_tensors(digest, sample.tensors);
  }
  return digest.finish();
}

std::string Dataset::sample_name(int64_t index) const {
  return fmt::format("sample {}", index);
}

TensorDataset::TensorDataset(Tensor images, const Tensor& labels,
                             std::vector<std::string> class_names)
    : images_(std::move(images)),
      class_names_(std::move(class_names)),
      gpu_copies_(std::make_shared<internal::GpuCopies>()) {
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
  require_sample_index(index, size());
  return {.image = images_.select(0, index), .label = labels_.data<int64_t>()[index]};
}

std::string TensorDataset::content_fingerprint() const {
  internal::Digest digest;
  return digest.add_elements(images_, Layout::channels_last).add_elements(labels_).finish();
}

TensorDictDataset::TensorDictDataset(std::map<std::string, Tensor> tensors)
    : tensors_(std::move(tensors)) {
  require(!tensors_.empty(), "TensorDictDataset: there are no tensors");
  const auto& [first_name, first] = *tensors_.begin();
  for (const auto& [name, tensor] : tensors_) {
    const std::string quoted = quote_name(name);
    require(tensor.defined(), "TensorDictDataset: {} is undefined", quoted);
    require(tensor.device() == Device::cpu(), "TensorDictDataset: {} is on {}, not the CPU", quoted,
            tensor.device());
    require(tensor.ndim() > 0, "TensorDictDataset: {} is a scalar, but needs a row for each sample",
            quoted);
    require(tensor.size(0) == first.size(0),
            "TensorDictDataset: the first dimensions must be equal, but {} is {} and {} is {}",
            quote_name(first_name), first.shape(), quoted, tensor.shape());
  }
  size_ = first.size(0);
}

Sample TensorDictDataset::get(int64_t index) const {
  require_sample_index(index, size_);
  Sample sample;
  for (const auto& [name, tensor] : tensors_) sample.tensors.emplace(name, tensor.select(0, index));
  return sample;
}

std::string TensorDictDataset::content_fingerprint() const {
  internal::Digest digest;
  hash_named_tensors(digest, tensors_);
  return digest.finish();
}

}  // namespace lockstep::data

lockstep::data::Sample lockstep::internal::read_sample(const data::Dataset& dataset,
                                                       int64_t index) {
  std::string name = dataset.sample_path(index);
  if (name.empty()) name = "sample " + std::to_string(index);
  const FileWait wait("reading", name);
  return dataset.get(index);
}
