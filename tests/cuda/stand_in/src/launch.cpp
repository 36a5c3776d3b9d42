#include <cstring>

#include <cuda_runtime.h>

#include "capture.h"
#include "gpus.h"
#include "grid.h"
#include "machine.h"
#include "memory.h"
#include "streams.h"

namespace lockstep::stand_in {
namespace {

/// Storage that is aligned for any parameter.
struct alignas(64) Chunk {
  std::array<std::byte, 64> bytes;
};

bool within(dim3 extent, dim3 limit) {
  return extent.x >= 1 && extent.x <= limit.x && extent.y >= 1 && extent.y <= limit.y &&
         extent.z >= 1 && extent.z <= limit.z;
}

void check_limits(const cudaLaunchConfig_t& config, const char* kernel) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (!within(grid, {2147483647, 65535, 65535})) {
    violation("a grid of %u x %u x %u blocks is empty or too large, in %s", grid.x, grid.y, grid.z,
              kernel);
  }
  if (!within(block, {1024, 1024, 64}) || block.x * block.y * block.z > 1024) {
    violation("a block of %u x %u x %u threads is empty or too large, in %s", block.x, block.y,
              block.z, kernel);
  }
  if (config.dynamicSmemBytes != 0 || config.numAttrs != 0) {
    violation("dynamic shared memory and launch attributes are not modelled, in %s", kernel);
  }
}

/// Here a kernel could read pageable memory without a fault, so its arguments are checked instead.
void check_pointer(const void* pointer, int gpu, const char* kernel) {
  if (!pointer) return;
  const Allocation* allocation = allocation_near(pointer);
  if (!allocation || (allocation->gpu != gpu && allocation->gpu != pinned_host)) {
    violation("an argument points to neither GPU %d nor pinned memory, in %s", gpu, kernel);
  }
}

}  // namespace

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, const KernelCall& call,
                          std::initializer_list<const void*> pointer_arguments) {
  const Lock lock = lock_machine();
  Stream& stream = launch_stream_of("a kernel launch", config.stream);
  check_limits(config, call.signature);
  for (const void* pointer : pointer_arguments) check_pointer(pointer, stream.gpu, call.signature);
  if (const Kernels kernels = current_settings().kernels; kernels != Kernels::fitting) {
    return remember(kernels == Kernels::no_image ? cudaErrorNoKernelImageForDevice
                                                 : cudaErrorUnsupportedPtxVersion);
  }

  Command command = {call.signature, pointer_arguments};
  if (!current_settings().skip_kernels) {
    std::vector<Chunk> copy(call.closure_bytes / sizeof(Chunk) + 1);
    std::memcpy(copy.data(), call.closure, call.closure_bytes);
    command.body = [config, run_thread = call.run_thread, closure = std::move(copy)] {
      run_grid(config.gridDim, config.blockDim, run_thread, closure.data());
    };
  }
  const std::span arguments(static_cast<const std::byte*>(call.closure), call.closure_bytes);
  return remember(submit(stream, std::move(command), &Counters::kernel_launches,
                         {"kernel", 0, call.kernel, arguments}));
}

}  // namespace lockstep::stand_in
