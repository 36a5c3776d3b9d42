#include "loader/collate.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/dispatch.h"

#include "named_tensors.h"
#include "picture.h"

namespace lockstep::data {
namespace {

using internal::reject;
using internal::require;

bool is_picture(const Tensor& sample) {
  return sample.ndim() == 3;
}

void check_sample(const IndexedSample& found) {
  const auto& [index, sample] = found;
  for (const auto& [name, tensor] : sample.tensors) {
    if (!tensor.defined() || tensor.device() != Device::cpu()) {
      internal::fail("Loader: {} of sample {} is {}, but must be on the CPU", quote_name(name),
                     index, tensor.defined() ? "on " + to_string(tensor.device()) : "undefined");
    }
  }
  const Tensor& image = sample.image;
  if (!image.defined() && !sample.tensors.empty()) return;
  require(image.defined(), "Loader: sample {} is an undefined tensor", index);
  require(image.dtype() == DType::float32 || (image.dtype() == DType::uint8 && is_picture(image)),
          "Loader: sample {} is {} {}, but must be uint8 [C, H, W] or float32", index,
          image.dtype(), image.shape());
}

bool is_same_kind(const Tensor& a, const Tensor& b) {
  return a.defined() == b.defined() && a.dtype() == b.dtype() && a.shape() == b.shape();
}

std::string describe_kind(const Tensor& tensor) {
  return tensor.defined() ? fmt::format("{} {}", tensor.dtype(), tensor.shape())
                          : "without an image";
}

void check_stackable(const IndexedSample& found, const IndexedSample& first) {
  const auto& [index, sample] = found;
  if (!is_same_kind(sample.image, first.sample.image)) {
    reject("Loader: sample {} is {}, but sample {} of the same batch is {}", index,
           describe_kind(sample.image), first.index, describe_kind(first.sample.image));
  }
  const std::map<std::string, Tensor>& expected = first.sample.tensors;
  if (!std::ranges::equal(sample.tensors, expected,
                          [](const auto& a, const auto& b) { return a.first == b.first; })) {
    reject("Loader: sample {} has {}, but sample {} of the same batch has {}", index,
           describe_names(sample.tensors), first.index, describe_names(expected));
  }
  for (const auto& [name, tensor] : sample.tensors) {
    if (is_same_kind(tensor, expected.at(name))) continue;
    reject("Loader: {} is {} in sample {}, but {} in sample {} of the same batch", quote_name(name),
           describe_kind(tensor), index, describe_kind(expected.at(name)), first.index);
  }
}

Tensor empty_batch(const Tensor& sample, int64_t count) {
  Shape shape = sample.shape();
  shape.insert(0, count);
  return Tensor::empty(shape,
                       {.dtype = sample.dtype(),
                        .layout = is_picture(sample) ? Layout::channels_last : Layout::row_major});
}

/// Where the element with this row-major position is stored.
int64_t offset_of(const Tensor& tensor, int64_t position) {
  int64_t offset = 0;
  for (int dim = tensor.ndim() - 1; dim >= 0; --dim) {
    offset += position % tensor.shape()[dim] * tensor.strides()[dim];
    position /= tensor.shape()[dim];
  }
  return offset;
}

template <typename T>
void place_as(const Tensor& sample, Tensor& batch, int64_t position) {
  const int64_t count = sample.numel();
  T* out = batch.mutable_data<T>() + position * count;
  if (is_picture(sample)) {
    const PictureView<T> view(sample);
    view.copy_to(out, view.width * view.channels);
    return;
  }
  const T* values = sample.data<T>();
  if (sample.is_contiguous()) {
    std::copy_n(values, count, out);
    return;
  }
  for (int64_t i = 0; i < count; ++i) out[i] = values[offset_of(sample, i)];
}

/// Makes the batch, with room for `count` samples, when it is given the first.
void place(const Tensor& sample, Tensor& batch, int64_t position, int64_t count) {
  if (position == 0) batch = empty_batch(sample, count);
  internal::with_element_type(sample.dtype(),
                              [&]<typename T>(T) { place_as<T>(sample, batch, position); });
}

}  // namespace

Batch collate(const SampleReader& reader, int64_t epoch, std::span<const int64_t> indices) {
  Batch batch;
  std::vector<int64_t> labels;
  std::optional<IndexedSample> first;
  for (const int64_t wanted : indices) {
    std::optional<IndexedSample> found = reader.read(epoch, wanted, batch.skipped);
    if (!found) continue;
    check_sample(*found);
    if (first) check_stackable(*found, *first);

    const Sample& sample = found->sample;
    const int64_t position = std::ssize(labels);
    if (sample.image.defined()) place(sample.image, batch.images, position, std::ssize(indices));
    for (const auto& [name, tensor] : sample.tensors) {
      place(tensor, batch.tensors[name], position, std::ssize(indices));
    }
    labels.push_back(sample.label);
    batch.indices.push_back(found->index);
    if (!first) first = std::move(found);
  }
  if (labels.empty()) return batch;
  if (batch.images.defined()) batch.images = batch.images.slice(0, 0, std::ssize(labels));
  for (auto& [name, tensor] : batch.tensors) tensor = tensor.slice(0, 0, std::ssize(labels));
  batch.labels = Tensor::from(labels);
  return batch;
}

}  // namespace lockstep::data
