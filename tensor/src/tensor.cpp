#include "lockstep/tensor/tensor.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/graph.h"
#include "lockstep/internal/layout.h"

#include "storage.h"

namespace lockstep {

using internal::backend_for;
using internal::Capture;
using internal::require;
using internal::TensorAccess;

namespace {

bool is_dense_in_order(const Tensor& tensor, const Dims& order) {
  const Strides dense = internal::dense_strides(tensor.shape(), order);
  for (int dim = 0; dim < tensor.ndim(); ++dim) {
    if (tensor.shape()[dim] > 1 && tensor.strides()[dim] != dense[dim]) return tensor.numel() == 0;
  }
  return true;
}

}  // namespace

Tensor TensorAccess::allocate(const Shape& shape, const Strides& strides, DType dtype,
                              Device device) {
  Tensor tensor;
  tensor.shape_ = shape;
  tensor.strides_ = strides;
  tensor.dtype_ = dtype;
  tensor.storage_ = std::make_shared<Storage>(tensor.nbytes(), device);
  return tensor;
}

const std::byte* TensorAccess::bytes(const Tensor& tensor) {
  const std::byte* start = tensor.storage().address;
  if (Capture* capture = Capture::current()) capture->note_use(tensor.storage_, false);
  return start + static_cast<size_t>(tensor.offset_) * size_of(tensor.dtype_);
}

std::byte* TensorAccess::mutable_bytes(Tensor& tensor) {
  tensor.mark_written();
  return const_cast<std::byte*>(bytes(tensor));
}

Tensor TensorAccess::all_bytes_of(std::shared_ptr<Storage> storage) {
  Tensor tensor;
  tensor.shape_ = {static_cast<int64_t>(storage->bytes)};
  tensor.strides_ = {1};
  tensor.dtype_ = DType::uint8;
  tensor.storage_ = std::move(storage);
  return tensor;
}

Tensor TensorAccess::first_element_as(const Tensor& tensor, DType dtype) {
  Tensor scalar;
  scalar.dtype_ = dtype;
  scalar.offset_ = tensor.offset_ * static_cast<int64_t>(size_of(tensor.dtype_) / size_of(dtype));
  scalar.storage_ = tensor.storage_;
  return scalar;
}

bool TensorAccess::is_sole_owner(const Tensor& tensor) {
  return tensor.storage_.use_count() == 1;
}

Tensor Tensor::empty(const Shape& shape, const TensorOptions& options) {
  return internal::empty_in_order(shape, internal::memory_order(options.layout, shape.size()),
                                  options.dtype, options.device);
}

Tensor Tensor::full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return empty(shape, options).fill(value);
}

Tensor Tensor::zeros(const Shape& shape, const TensorOptions& options) {
  return full(shape, 0, options);
}

Tensor Tensor::ones(const Shape& shape, const TensorOptions& options) {
  return full(shape, 1, options);
}

Tensor Tensor::empty_like(const Tensor& other) {
  return internal::empty_like(other, other.dtype());
}

Tensor Tensor::zeros_like(const Tensor& other) {
  return empty_like(other).fill(0);
}

Tensor Tensor::arange(int64_t count) {
  Tensor result = empty({count}, {.dtype = DType::int64});
  auto* values = result.mutable_data<int64_t>();
  std::iota(values, values + count, int64_t{0});
  return result;
}

Tensor Tensor::from_host(const void* values, size_t count, DType dtype, const Shape& shape) {
  require(static_cast<int64_t>(count) == shape.numel(),
          "Tensor::from: the shape {} needs {} values, but got {}", shape, shape.numel(), count);
  Tensor result = empty(shape, {.dtype = dtype});
  if (count > 0) std::memcpy(TensorAccess::mutable_bytes(result), values, result.nbytes());
  return result;
}

int64_t Tensor::size(int dim) const {
  return shape_[internal::wrap_dim("size", dim, ndim())];
}

Device Tensor::device() const {
  return storage().device;
}

bool Tensor::is_contiguous(Layout layout) const {
  if (layout == Layout::channels_last && ndim() != 4) return false;
  return is_dense_in_order(*this, internal::memory_order(layout, ndim()));
}

bool Tensor::is_dense() const {
  return is_dense_in_order(*this, internal::memory_order(*this));
}

bool Tensor::shares_storage_with(const Tensor& other) const {
  return defined() && storage_ == other.storage_;
}

uint64_t Tensor::version() const {
  return storage().version.load(std::memory_order_relaxed);
}

Tensor Tensor::clone() const {
  return empty_like(*this).copy_from(*this);
}

Tensor Tensor::contiguous(Layout layout) const {
  if (is_contiguous(layout)) return *this;
  return empty(shape_, {dtype_, device(), layout}).copy_from(*this);
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  return internal::empty_like(*this, dtype).copy_from(*this);
}

Tensor Tensor::to(Device target) const {
  if (target == device()) return *this;
  return internal::empty_in_order(shape_, internal::memory_order(*this), dtype_, target)
      .copy_from(*this);
}

Tensor& Tensor::fill(Scalar value) {
  internal::prepare_write("fill", *this, {});
  if (numel() > 0) backend_for(*this).fill(*this, value);
  return *this;
}

Tensor& Tensor::copy_from(const Tensor& source) {
  require(source.defined(), "copy_from: the source is undefined");
  const Tensor safe_source = internal::prepare_write("copy_from", *this, source);
  const Device copier = device() == Device::cpu() ? source.device() : device();
  if (numel() > 0) backend_for(copier).copy(*this, safe_source);
  return *this;
}

void Tensor::to_host(void* values, size_t count, DType dtype) const {
  const Tensor host = to(Device::cpu()).to(dtype).contiguous();
  require(static_cast<int64_t>(count) == numel(),
          "item: expected a tensor of one element, but its shape is {}", shape_);
  if (count > 0) std::memcpy(values, TensorAccess::bytes(host), host.nbytes());
}

void* Tensor::host_address(DType expected) const {
  require(device() == Device::cpu(), "data: the tensor is on {}, not on the CPU", device());
  require(expected == dtype_, "data: asked for {}, but the tensor holds {}", expected, dtype_);
  return const_cast<std::byte*>(TensorAccess::bytes(*this));
}

// NOLINTNEXTLINE(readability-make-member-function-const): only writers may call it.
void Tensor::mark_written() {
  storage().version.fetch_add(1, std::memory_order_relaxed);
  if (Capture* capture = Capture::current()) capture->note_use(storage_, true);
}

internal::Storage& Tensor::storage() const {
  require(defined(), "the tensor is undefined");
  return *storage_;
}

}  // namespace lockstep
