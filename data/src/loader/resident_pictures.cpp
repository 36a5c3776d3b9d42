#include "loader/resident_pictures.h"

#include <functional>
#include <string_view>
#include <utility>

#include "lockstep/internal/gpu_memory.h"
#include "lockstep/internal/layout.h"

namespace lockstep::data {
namespace {

/// From the first byte of a picture to its last.
int64_t picture_extent(const Tensor& pictures) {
  int64_t extent = 1;
  for (int dim = 1; dim < 4; ++dim) extent += (pictures.size(dim) - 1) * pictures.strides()[dim];
  return extent;
}

bool can_be_resident(const Tensor& pictures) {
  return pictures.dtype() == DType::uint8 && pictures.numel() > 0 &&
         pictures.nbytes() <= ResidentPictures::most_bytes &&
         pictures.strides()[0] >= picture_extent(pictures);
}

/// The picture that the sample is a view of, if it holds nothing else.
std::optional<int64_t> viewed_picture(const Sample& sample, const Tensor& pictures) {
  const Tensor& image = sample.image;
  if (!sample.tensors.empty() || !image.shares_storage_with(pictures) || image.ndim() != 3)
    return {};
  for (int dim = 0; dim < 3; ++dim) {
    if (image.shape()[dim] != pictures.shape()[dim + 1]) return {};
    if (image.strides()[dim] != pictures.strides()[dim + 1]) return {};
  }
  const int64_t offset = image.data<uint8_t>() - pictures.data<uint8_t>();
  const int64_t stride = pictures.strides()[0];
  if (offset < 0 || offset % stride != 0 || offset / stride >= pictures.size(0)) return {};
  return offset / stride;
}

bool gives_view(const TensorDataset& dataset, int64_t index) {
  try {
    return viewed_picture(internal::read_sample(dataset, index), dataset.images()).has_value();
  } catch (...) {
    return false;  // It will be thrown again in place of its batch.
  }
}

/// Undefined if the GPU cannot spare it.
Tensor room_for(const Tensor& pictures, Device gpu) {
  // The rest is for the model, whose first step may be still to come.
  if (pictures.nbytes() > internal::free_gpu_bytes(gpu) / 4) return {};
  try {
    return internal::empty_in_order(pictures.shape(), internal::memory_order(pictures),
                                    DType::uint8, gpu);
  } catch (const Error&) {
    return {};  // Another process took it first.
  }
}

uint64_t next_serial_number() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

}  // namespace

std::shared_ptr<const ResidentPictures> ResidentPictures::of(const Dataset& dataset, int64_t probe,
                                                             Device gpu) {
  const auto* in_memory = dynamic_cast<const TensorDataset*>(&dataset);
  if (in_memory == nullptr) return nullptr;
  const Tensor& pictures = in_memory->images();
  if (!can_be_resident(pictures) || !gives_view(*in_memory, probe)) return nullptr;

  auto& [mutex, copy] = internal::GpuCopies::of(*in_memory, gpu);
  const std::scoped_lock lock(mutex);
  if (copy && !copy->is_stale_ && copy->version_ == pictures.version()) return copy;
  copy.reset();
  if (Tensor room = room_for(pictures, gpu); room.defined())
    copy = std::make_shared<const ResidentPictures>(pictures, std::move(room));
  return copy;
}

ResidentPictures::ResidentPictures(Tensor on_host, Tensor room_on_gpu)
    : on_host_(std::move(on_host)),
      on_gpu_(std::move(room_on_gpu)),
      version_(on_host_.version()),
      serial_number_(next_serial_number()),
      checksums_(on_host_.size(0)) {
  on_gpu_.copy_from(on_host_);
  for (int64_t i = 0; i < on_host_.size(0); ++i) checksums_[i] = checksum(i);
}

std::optional<int64_t> ResidentPictures::find(const Sample& sample) const {
  const std::optional<int64_t> picture = viewed_picture(sample, on_host_);
  if (!picture || checksum(*picture) == checksums_[*picture]) return picture;
  is_stale_ = true;
  return std::nullopt;
}

size_t ResidentPictures::checksum(int64_t picture) const {
  const uint8_t* first = on_host_.data<uint8_t>() + picture * on_host_.strides()[0];
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(first), static_cast<size_t>(picture_extent(on_host_))});
}

}  // namespace lockstep::data

lockstep::internal::GpuCopies::Entry& lockstep::internal::GpuCopies::of(
    const data::TensorDataset& dataset, Device gpu) {
  GpuCopies& copies = *dataset.gpu_copies_;
  const std::scoped_lock lock(copies.mutex);
  return copies.by_gpu[gpu.index];
}
