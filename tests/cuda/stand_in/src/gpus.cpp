// The runtime's calls about devices, versions and errors.

#include "gpus.h"

#include <cstdio>
#include <cstring>
#include <utility>

#include "machine.h"

namespace lockstep::stand_in {
namespace {

constexpr std::array<GpuModel, 7> models = {{{750, 40, 65536},
                                             {800, 108, 166912},
                                             {860, 82, 101376},
                                             {890, 128, 101376},
                                             {900, 132, 232448},
                                             {1000, 148, 232448},
                                             {1200, 170, 101376}}};

thread_local int thread_gpu = 0;
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t check_gpu(int gpu) {
  if (!current_settings().driver) return remember(cudaErrorInsufficientDriver);
  if (current_settings().gpus == 0) return remember(cudaErrorNoDevice);
  if (gpu < 0 || gpu >= current_settings().gpus) return remember(cudaErrorInvalidDevice);
  return cudaSuccess;
}

struct ErrorText {
  const char* name;
  const char* description;
};

ErrorText text_of(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return {"cudaSuccess", "no error"};
    case cudaErrorMemoryAllocation: return {"cudaErrorMemoryAllocation", "out of memory"};
    case cudaErrorInsufficientDriver:
      return {"cudaErrorInsufficientDriver",
              "CUDA driver version is insufficient for CUDA runtime version"};
    case cudaErrorNoDevice: return {"cudaErrorNoDevice", "no CUDA-capable device is detected"};
    case cudaErrorInvalidDevice: return {"cudaErrorInvalidDevice", "invalid device ordinal"};
    case cudaErrorNotReady: return {"cudaErrorNotReady", "device not ready"};
    case cudaErrorNoKernelImageForDevice:
      return {"cudaErrorNoKernelImageForDevice",
              "no kernel image is available for execution on the device"};
    case cudaErrorUnsupportedPtxVersion:
      return {"cudaErrorUnsupportedPtxVersion",
              "the provided PTX was compiled with an unsupported toolchain."};
    case cudaErrorIllegalState:
      return {"cudaErrorIllegalState", "the operation cannot be performed in the present state"};
    case cudaErrorStreamCaptureUnsupported:
      return {"cudaErrorStreamCaptureUnsupported",
              "operation not permitted when stream is capturing"};
    case cudaErrorStreamCaptureInvalidated:
      return {"cudaErrorStreamCaptureInvalidated",
              "operation failed due to a previous error during capture"};
    case cudaErrorStreamCaptureMerge:
      return {"cudaErrorStreamCaptureMerge",
              "operation would result in a merge of separate capture sequences"};
    case cudaErrorStreamCaptureUnmatched:
      return {"cudaErrorStreamCaptureUnmatched",
              "capture was not ended in the same stream as it began"};
    case cudaErrorStreamCaptureUnjoined:
      return {"cudaErrorStreamCaptureUnjoined", "capturing stream has unjoined work"};
    case cudaErrorStreamCaptureIsolation:
      return {"cudaErrorStreamCaptureIsolation",
              "dependency created on uncaptured work in another stream"};
    case cudaErrorCapturedEvent:
      return {"cudaErrorCapturedEvent",
              "operation not permitted on an event last recorded in a capturing stream"};
    case cudaErrorStreamCaptureWrongThread:
      return {"cudaErrorStreamCaptureWrongThread",
              "attempt to terminate a thread-local capture sequence from another thread"};
    default: return {"unrecognized error code", "unrecognized error code"};
  }
}

}  // namespace

const GpuModel& model_of(int gpu) {
  const std::vector<int>& architectures = current_settings().architectures;
  const int architecture = architectures.at(gpu % architectures.size());
  for (const GpuModel& model : models) {
    if (model.architecture == architecture) return model;
  }
  violation("there is no model of a GPU with architecture %d", architecture);
}

size_t memory_bytes_per_gpu() {
  return static_cast<size_t>(current_settings().memory_mb) << 20;
}

int current_gpu() {
  return thread_gpu;
}

cudaError_t start_context() {
  const cudaError_t error = check_gpu(thread_gpu);
  if (error == cudaSuccess) process_counters().gpus_used.insert(thread_gpu);
  return error;
}

cudaError_t remember(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  const Lock lock = lock_machine();
  // Without a driver the real runtime leaves the count unwritten.
  if (current_settings().driver) *count = current_settings().gpus;
  return check_gpu(0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  const Lock lock = lock_machine();
  if (const cudaError_t error = check_gpu(gpu); error != cudaSuccess) return error;
  const GpuModel& model = model_of(gpu);
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "Stand-in sm_%d",
                model.architecture / 10);
  std::memset(properties->uuid.bytes, 0xA0 + gpu, sizeof properties->uuid.bytes);
  properties->major = model.architecture / 100;
  properties->minor = model.architecture / 10 % 10;
  properties->totalGlobalMem = memory_bytes_per_gpu();
  properties->multiProcessorCount = model.multiprocessors;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  const Lock lock = lock_machine();
  if (const cudaError_t error = check_gpu(gpu); error != cudaSuccess) return error;
  thread_gpu = gpu;
  return start_context();
}

cudaError_t cudaGetDevice(int* gpu) {
  const Lock lock = lock_machine();
  *gpu = thread_gpu;
  return check_gpu(thread_gpu);
}

cudaError_t cudaDriverGetVersion(int* version) {
  const Lock lock = lock_machine();
  *version = current_settings().driver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

const char* cudaGetErrorName(cudaError_t error) {
  return text_of(error).name;
}

const char* cudaGetErrorString(cudaError_t error) {
  return text_of(error).description;
}

cudaError_t cudaGetLastError() {
  return std::exchange(last_error, cudaSuccess);
}

}  // extern "C"

}  // namespace lockstep::stand_in
