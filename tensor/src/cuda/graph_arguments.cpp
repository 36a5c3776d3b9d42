#include "cuda/graph_arguments.h"

#include <algorithm>
#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::cuda {

GraphArguments::GraphArguments(CudaBackend& backend)
    : backend_(backend),
      on_gpu_(Tensor::empty({capacity}, {DType::int64, backend.stream().device()})),
      half_copied_{Event(on_gpu_.device()), Event(on_gpu_.device())} {}

GraphArguments::~GraphArguments() {
  if (ring_ == nullptr) return;
  try {
    half_copied_[0].record(backend_.stream());
    half_copied_[0].wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the GPU has failed, and will say so.
  }
  backend_.pinned_allocator().free(reinterpret_cast<std::byte*>(ring_));
}

Tensor GraphArguments::add(internal::OfStep<uint64_t> value) {
  internal::require(std::ssize(values_) < capacity, "the step draws more than {} random tensors",
                    capacity);
  values_.push_back(std::move(value));
  return on_gpu_.select(0, std::ssize(values_) - 1);
}

void GraphArguments::upload(int64_t step) {
  if (values_.empty()) return;
  const size_t bytes = values_.size() * sizeof(uint64_t);
  if (ring_ == nullptr) {
    ring_ = reinterpret_cast<uint64_t*>(
        backend_.pinned_allocator().allocate(2 * slots_per_half * bytes));
  }
  const int64_t slot = uploads_ % (2 * slots_per_half);
  Event& copied = half_copied_[slot / slots_per_half];
  if (slot % slots_per_half == 0 && uploads_ > slot) copied.wait();

  uint64_t* const pinned = ring_ + slot * values_.size();
  std::ranges::transform(values_, pinned, [step](const auto& value) { return value(step); });
  backend_.stream().copy(mutable_address_of(on_gpu_), pinned, bytes, cudaMemcpyHostToDevice);
  if (++uploads_ % slots_per_half == 0) copied.record(backend_.stream());
}

}  // namespace lockstep::cuda
