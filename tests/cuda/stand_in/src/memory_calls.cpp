// The runtime's calls that allocate, free and copy.

#include <algorithm>
#include <cstring>

#include "capture.h"
#include "gpus.h"
#include "machine.h"
#include "memory.h"
#include "streams.h"

namespace lockstep::stand_in {
namespace {

constexpr int pageable_host = -2;  ///< In place of a GPU's number, like `pinned_host`.

cudaError_t allocate_into(void** pointer, int gpu, size_t bytes, int64_t& counter) {
  if (const cudaError_t error = start_context(); error != cudaSuccess) return error;
  *pointer = nullptr;
  if (const cudaError_t error = check_unsafe_call(); error != cudaSuccess) return remember(error);
  if (bytes == 0) return cudaSuccess;
  *pointer = allocate(gpu, bytes);
  if (!*pointer) return remember(cudaErrorMemoryAllocation);
  ++counter;
  return cudaSuccess;
}

/// Like the real calls, this first waits for every stream that could be using the memory.
cudaError_t wait_and_free(const char* call, void* pointer, bool pinned) {
  Lock lock = lock_machine();
  if (const cudaError_t error = check_unsafe_call(); error != cudaSuccess) return remember(error);
  if (!pointer) return start_context();
  const auto find_allocation = [&]() -> const Allocation& {
    const Allocation* found = allocation_near(pointer);
    if (!found || found->data != pointer || (found->gpu == pinned_host) != pinned) {
      violation("%s of a pointer that is already freed, or came from another call", call);
    }
    return *found;
  };
  const int gpu = find_allocation().gpu;
  count_host_wait();
  for (const Marker& end : ends_of_all_streams()) {
    if (pinned || end.stream->gpu == gpu) wait_until(lock, end);
  }
  release(find_allocation());
  return cudaSuccess;
}

/// Checks one side of a copy against the copy's kind, and says where it lies.
int locate(const char* what, const void* pointer, size_t bytes, bool on_device) {
  const Allocation* allocation = allocation_near(pointer);
  if (on_device) {
    const int gpu = allocation ? allocation->gpu : 0;
    require_device_range(what, gpu, pointer, bytes);
    return gpu;
  }
  if (!pointer || was_released(pointer)) violation("%s is null, or freed memory", what);
  if (!allocation) return pageable_host;
  if (allocation->gpu != pinned_host) violation("%s is device memory, against the kind", what);
  if (!allocation->holds(pointer, bytes)) violation("%s overruns its pinned allocation", what);
  return pinned_host;
}

std::vector<std::byte> snapshot(const void* source, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(source);
  return {first, first + bytes};
}

}  // namespace

extern "C" {

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Lock lock = lock_machine();
  if (const cudaError_t error = start_context(); error != cudaSuccess) return error;
  *total = memory_bytes_per_gpu();
  *free = *total - std::min(*total, bytes_in_use(current_gpu()));
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const Lock lock = lock_machine();
  return allocate_into(pointer, current_gpu(), bytes, process_counters().device_allocations);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  const Lock lock = lock_machine();
  return allocate_into(pointer, pinned_host, bytes, process_counters().pinned_allocations);
}

cudaError_t cudaFree(void* pointer) {
  return wait_and_free("cudaFree", pointer, false);
}

cudaError_t cudaFreeHost(void* pointer) {
  return wait_and_free("cudaFreeHost", pointer, true);
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  Lock lock = lock_machine();
  Stream& stream = stream_of("cudaMemcpyAsync", handle);
  stream.require_settled("cudaMemcpyAsync");
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  if (!from_device && !to_device) violation("cudaMemcpyAsync of kind %d is not modelled", kind);
  if (bytes == 0) return cudaSuccess;
  const int from = locate("the source of cudaMemcpyAsync", source, bytes, from_device);
  const int to = locate("the target of cudaMemcpyAsync", target, bytes, to_device);
  if (overlap(source, bytes, target, bytes))
    violation("cudaMemcpyAsync between ranges that overlap");
  if (from == pageable_host || to == pageable_host) {
    if (const cudaError_t error = check_host_wait(stream); error != cudaSuccess)
      return remember(error);
    count_host_wait();
  }

  Command command = {"a copy", {source, target}};
  if (from == pageable_host) {
    // The driver stages the bytes at once. It may wait for the stream too, but does not promise to.
    command.body = [=, staged = snapshot(source, bytes)] {
      expose_memory(to);
      std::memcpy(target, staged.data(), bytes);
    };
  } else {
    command.body = [=] {
      expose_memory(from);
      const std::vector<std::byte> staged = snapshot(source, bytes);
      if (to_device) expose_memory(to);
      std::memcpy(target, staged.data(), bytes);
    };
  }
  const auto count = static_cast<int64_t>(bytes);
  const Launch launch = from_device && to_device
                            ? Launch{"copy on the GPU", 2 * count}
                            : Launch{to_device ? "copy to the GPU" : "copy to the host", count};
  const cudaError_t error = submit(stream, std::move(command), &Counters::copies, launch);
  if (to == pageable_host) wait_until(lock, stream.end());
  return remember(error);
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t handle) {
  const Lock lock = lock_machine();
  Stream& stream = launch_stream_of("cudaMemsetAsync", handle);
  if (bytes == 0) return cudaSuccess;
  require_device_range("the target of cudaMemsetAsync", stream.gpu, target, bytes);
  const auto body = [=] { std::memset(target, value, bytes); };
  return remember(submit(stream, {"a memset", {target}, body}, &Counters::memsets,
                         {"memset", static_cast<int64_t>(bytes)}));
}

}  // extern "C"

}  // namespace lockstep::stand_in
