#include "lockstep/internal/check.h"
#include "lockstep/internal/gpu_input.h"
#include "lockstep/internal/gpu_memory.h"
#include "lockstep/internal/graph.h"
#include "lockstep/internal/timing.h"
#include "lockstep/internal/uploader.h"
#include "lockstep/tensor/cuda.h"

#include "backend.h"

// All there is of the CUDA backend in a build without it.
namespace lockstep {
namespace {

[[noreturn]] void refuse(int index) {
  internal::reject("cannot use {}: {}", Device::cuda(index), cuda::why_unusable(index));
}

}  // namespace

int cuda::device_count() {
  return 0;
}

std::string cuda::why_unusable(int /*index*/) {
  return "this build has no CUDA backend; build Lockstep with the CUDA toolkit, cuDNN and NCCL";
}

cuda::DeviceInfo cuda::device_info(int index) {
  refuse(index);
}

std::vector<cuda::Component> cuda::components() {
  return {};
}

internal::Backend& internal::cuda_backend(int index) {
  refuse(index);
}

std::unique_ptr<internal::Uploader> internal::make_uploader(Device gpu, int /*slots*/) {
  refuse(gpu.index);
}

Tensor internal::normalize_on_gpu(const Tensor& batch, const Tensor& /*constants*/) {
  refuse(batch.device().index);
}

void internal::cut_out_batch(Tensor& images, Tensor& /*labels*/, const Tensor& /*pictures*/,
                             const Tensor& /*cutouts*/, const Tensor& /*constants*/) {
  refuse(images.device().index);
}

size_t internal::free_gpu_bytes(Device gpu) {
  refuse(gpu.index);
}

std::unique_ptr<internal::Graph> internal::make_graph(Device gpu) {
  refuse(gpu.index);
}

internal::Moment internal::moment_on_gpu(Device gpu) {
  refuse(gpu.index);
}

void internal::push_nvtx_range(const std::string& /*name*/) {}

void internal::pop_nvtx_range() {}

}  // namespace lockstep
