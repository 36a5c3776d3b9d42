#include "lockstep/internal/cuda/runtime.h"

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

namespace lockstep::cuda {
namespace {

thread_local Stream::Diversion* current_diversion = nullptr;

void make_current(Device device) {
  check(cudaSetDevice(device.index), "selecting the GPU");
}

/// A build has code for some generations of GPU, and PTX that only a driver as new as it compiles.
[[noreturn]] void reject_build(cudaError_t status) {
  int index = 0;
  cudaGetDevice(&index);
  const DeviceInfo gpu = device_info(index);
  internal::reject(
      "this build has no kernels for the {}{}; build again with -DCMAKE_CUDA_ARCHITECTURES={}{} "
      "({})",
      gpu.name,
      status == cudaErrorNoKernelImageForDevice ? "" : ", and the driver cannot compile its PTX",
      gpu.major, gpu.minor, cudaGetErrorName(status));
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
      status == cudaErrorJitCompilerNotFound) {
    reject_build(status);
  }
  internal::fail("CUDA failed while {}: {} ({})", action, cudaGetErrorString(status),
                 cudaGetErrorName(status));
}

Stream::Stream(Device device, Priority priority) : device_(device) {
  make_current(device);
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "opening the GPU");
  check(cudaStreamCreateWithPriority(&handle_, cudaStreamNonBlocking,
                                     priority == Priority::high ? highest : lowest),
        "making a stream");
}

Stream::~Stream() {
  cudaSetDevice(device_.index);
  cudaStreamDestroy(handle_);
}

cudaStream_t Stream::use() const {
  make_current(device_);
  if (current_diversion == nullptr || &current_diversion->source != this) return handle_;
  current_diversion->is_used = true;
  return current_diversion->target.handle_;
}

Stream::Diversion::Diversion(const Stream& from, const Stream& to) : source(from), target(to) {
  current_diversion = this;
}

Stream::Diversion::~Diversion() {
  current_diversion = nullptr;
}

void Stream::wait_for(const Event& event) const {
  check(cudaStreamWaitEvent(use(), event.handle_, 0), "ordering two streams");
}

void Stream::wait_for(const Stream& other) const {
  Event now(other.device());
  now.record(other);
  wait_for(now);
}

void Stream::copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, use()), "copying");
}

Event::Event(Device device, Timing timing) : device_(device) {
  make_current(device);
  // A thread that waits for an event sleeps, and leaves its core to those that feed the GPU.
  const unsigned flags =
      timing == Timing::on ? cudaEventDefault : cudaEventDisableTiming | cudaEventBlockingSync;
  check(cudaEventCreateWithFlags(&handle_, flags), "making an event");
}

Event::~Event() {
  cudaSetDevice(device_.index);
  cudaEventDestroy(handle_);
}

void Event::record(const Stream& stream) {
  check(cudaEventRecord(handle_, stream.use()), "recording an event");
}

void Event::record_in_graph(const Stream& stream) {
  check(cudaEventRecordWithFlags(handle_, stream.use(), cudaEventRecordExternal),
        "recording an event");
}

bool Event::is_reached() const {
  make_current(device_);
  const cudaError_t status = cudaEventQuery(handle_);
  if (status != cudaErrorNotReady) check(status, "running queued work");
  return status == cudaSuccess;
}

void Event::wait() const {
  make_current(device_);
  check(cudaEventSynchronize(handle_), "running queued work");
}

float Event::milliseconds_since(const Event& start) const {
  wait();
  float elapsed = 0;
  check(cudaEventElapsedTime(&elapsed, start.handle_, handle_), "reading a timer");
  return elapsed;
}

}  // namespace lockstep::cuda
