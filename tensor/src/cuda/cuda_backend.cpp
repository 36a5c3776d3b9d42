#include "cuda/cuda_backend.h"

#include <map>
#include <new>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

#include "cuda/memory.h"

namespace lockstep::cuda {

CudaBackend& CudaBackend::of(Device gpu) {
  // Never destroyed: static tensors may outlive them, and CUDA may be gone by then.
  static auto* const backends = new std::map<int, CudaBackend*>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  CudaBackend*& backend = (*backends)[gpu.index];
  if (backend == nullptr) {
    if (const std::string cause = why_unusable(gpu.index); !cause.empty()) {
      internal::reject("cannot use {}: {}", gpu, cause);
    }
    backend = new CudaBackend(gpu);
  }
  return *backend;
}

CudaBackend::CudaBackend(Device gpu)
    : stream_(gpu),
      allocator_(device_memory(stream_)),
      pinned_allocator_(pinned_memory(stream_)),
      bad_label_(new(pinned_allocator_.allocate(sizeof(BadLabel))) BadLabel{}),
      has_bfloat16_(device_info(gpu.index).has_bfloat16_and_tf32()) {}

void CudaBackend::synchronize() {
  internal::require(internal::Capture::current() == nullptr,
                    "the step waits for the GPU, as item() or a copy from or to the CPU does");
  const cudaError_t status = cudaStreamSynchronize(stream_.use());
  const std::scoped_lock lock(failure_mutex_);
  if (const auto cause = failure_.lock()) throw Error(*cause);
  check(status, "running queued work");
  if (bad_label_->classes != 0) {
    const auto [label, classes] = std::exchange(*bad_label_, {});
    // The indexing kernels leave their index, and minus the size of its dimension.
    internal::require(classes > 0, "the index {} is out of range for a dimension of size {}", label,
                      -classes);
    internal::fail("cross_entropy: a sample has the label {}, but there are {} classes", label,
                   classes);
  }
}

void CudaBackend::spoil_while_alive(const std::shared_ptr<const std::string>& cause) {
  const std::scoped_lock lock(failure_mutex_);
  failure_ = cause;
}

void CudaBackend::with_capture_stream(const std::function<void(const Stream&)>& use) {
  const std::scoped_lock lock(capture_mutex_);
  if (!capture_stream_) capture_stream_.emplace(stream_.device());
  use(*capture_stream_);
}

void CudaBackend::require_arithmetic_in(std::string_view op, DType dtype) const {
  if (dtype == DType::bfloat16 && !has_bfloat16_) {
    internal::reject("{}: the {} cannot compute in bfloat16; use float16", op,
                     device_info(stream_.device().index).name);
  }
}

void CudaBackend::copy_between_devices(Tensor& out, const Tensor& source) {
  const bool is_download = out.device() == Device::cpu();
  const Tensor dense = source.is_dense() ? source : source.clone();
  const Tensor from = is_download ? dense : dense.to(Device::cpu());
  // Only a block of bytes can cross. Any conversion happens at the destination.
  const bool fits = out.dtype() == from.dtype() && internal::same_layout(out, from);
  Tensor to = fits ? out
                   : internal::empty_in_order(from.shape(), internal::memory_order(from),
                                              from.dtype(), out.device());
  // The copy would wait for the stream anyway, but inside the driver, and blind to failures.
  synchronize();
  stream_.copy(mutable_address_of(to), address_of(from), from.nbytes(),
               is_download ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice);
  synchronize();
  if (!fits) out.copy_from(to);
}

const Stream& compute_stream(Device gpu) {
  return CudaBackend::of(gpu).stream();
}

std::shared_ptr<const std::string> spoil_results(Device gpu, std::string cause) {
  auto held = std::make_shared<const std::string>(std::move(cause));
  CudaBackend::of(gpu).spoil_while_alive(held);
  return held;
}

}  // namespace lockstep::cuda

lockstep::internal::Backend& lockstep::internal::cuda_backend(int index) {
  return cuda::CudaBackend::of(Device::cuda(index));
}
