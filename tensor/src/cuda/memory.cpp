#include "cuda/memory.h"

#include <cstdlib>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/gpu_memory.h"

namespace lockstep::cuda {
namespace {

constexpr size_t mib = size_t{1} << 20;

/// Without the cache, a memory checker sees the bounds of each tensor.
bool cache_is_off() {
  const char* setting = std::getenv("LOCKSTEP_CUDA_CACHE");
  return setting != nullptr && std::string_view(setting) == "0";
}

/// A capture forbids its thread to allocate and free, in case a replay should have to do the same.
/// Ours need not: the graph keeps its memory.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Null if there is not enough.
std::byte* acquire(const Stream& stream, cudaError_t (*allocate)(void**, size_t), size_t bytes) {
  stream.use();
  const RelaxedCapture relaxed;
  void* address = nullptr;
  const cudaError_t status = allocate(&address, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocating memory");
  return static_cast<std::byte*>(address);
}

/// Destructors come here, so an error is left for the next wait to report.
void release(const Stream& stream, cudaError_t (*free)(void*), std::byte* address) {
  cudaSetDevice(stream.device().index);
  const RelaxedCapture relaxed;
  free(address);  // It waits for all work that may still use the memory.
}

std::pair<size_t, size_t> free_and_total_bytes(const Stream& stream) {
  stream.use();
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  return {free, total};
}

std::string describe_memory(const Stream& stream) {
  const auto [free, total] = free_and_total_bytes(stream);
  return fmt::format("on {}, where {} of {} MiB are free", stream.device(), free / mib,
                     total / mib);
}

}  // namespace

internal::SystemMemory device_memory(const Stream& stream) {
  return {.acquire = [&stream](size_t bytes) { return acquire(stream, cudaMalloc, bytes); },
          .release = [&stream](std::byte* address, size_t) { release(stream, cudaFree, address); },
          .segment_bytes = cache_is_off() ? 0 : 128 * mib,
          .describe = [&stream] { return describe_memory(stream); }};
}

internal::SystemMemory pinned_memory(const Stream& stream) {
  return {
      .acquire = [&stream](size_t bytes) { return acquire(stream, cudaMallocHost, bytes); },
      .release = [&stream](std::byte* address, size_t) { release(stream, cudaFreeHost, address); },
      .segment_bytes = 4 * mib,
      .describe = [] { return "that the host can pin"; }};
}

}  // namespace lockstep::cuda

size_t lockstep::internal::free_gpu_bytes(Device gpu) {
  return cuda::free_and_total_bytes(cuda::compute_stream(gpu)).first;
}
