#include "loader/collate.h"

#include <algorithm>

#include "lockstep/internal/check.h"

#include "picture.h"

namespace lockstep::data {
namespace {

using internal::reject;
using internal::require;

bool is_picture(const Tensor& sample) {
  return sample.ndim() == 3;
}

void check_sample(const Tensor& sample, int64_t index) {
  require(sample.defined(), "Loader: sample {} is an undefined tensor", index);
  require(
      sample.dtype() == DType::float32 || (sample.dtype() == DType::uint8 && is_picture(sample)),
      "Loader: sample {} is {} {}, but must be uint8 [C, H, W] or float32", index, sample.dtype(),
      sample.shape());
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
void place(const Tensor& sample, Tensor& batch, int64_t position) {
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

}  // namespace

Batch collate(const SampleReader& reader, int64_t epoch, std::span<const int64_t> indices) {
  Batch batch;
  std::vector<int64_t> labels;
  Shape first_shape;
  for (const int64_t wanted : indices) {
    const std::optional<IndexedSample> found = reader.read(epoch, wanted, batch.skipped);
    if (!found) continue;
    const auto& [image, label] = found->sample;
    check_sample(image, found->index);
    if (labels.empty()) {
      first_shape = image.shape();
      batch.images = empty_batch(image, std::ssize(indices));
    } else if (image.shape() != first_shape || image.dtype() != batch.images.dtype()) {
      reject("Loader: sample {} is {} {}, but sample {} of the same batch is {} {}", found->index,
             image.dtype(), image.shape(), batch.indices[0], batch.images.dtype(), first_shape);
    }

    if (image.dtype() == DType::uint8) {
      place<uint8_t>(image, batch.images, std::ssize(labels));
    } else {
      place<float>(image, batch.images, std::ssize(labels));
    }
    labels.push_back(label);
    batch.indices.push_back(found->index);
  }
  if (labels.empty()) return batch;
  batch.images = batch.images.slice(0, 0, std::ssize(labels));
  batch.labels = Tensor::from(labels);
  return batch;
}

}  // namespace lockstep::data
