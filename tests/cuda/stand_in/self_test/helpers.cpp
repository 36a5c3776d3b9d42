#include "helpers.h"

#include <algorithm>
#include <cstdlib>

#include <sys/resource.h>

namespace lockstep::stand_in {
namespace {

// Death tests must start afresh, because a fork could catch another thread holding the lock.
[[gnu::constructor(101)]] void prepare_death_tests() {
  setenv("GTEST_DEATH_TEST_STYLE", "threadsafe", 1);
  const rlimit no_core_files = {};
  setrlimit(RLIMIT_CORE, &no_core_files);
}

}  // namespace

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0);
  return stream;
}

cudaEvent_t record_event(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, stream);
  return event;
}

float* device_floats(size_t count) {
  void* data = nullptr;
  cudaMalloc(&data, count * sizeof(float));
  return static_cast<float*>(data);
}

float* pinned_floats(size_t count) {
  void* data = nullptr;
  cudaMallocHost(&data, count * sizeof(float));
  return static_cast<float*>(data);
}

float* upload(const Floats& values, cudaStream_t stream) {
  float* data = device_floats(values.size());
  cudaMemcpyAsync(data, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice,
                  stream);
  return data;
}

Floats download(const float* data, size_t count, cudaStream_t stream) {
  Floats values(count);
  cudaMemcpyAsync(values.data(), data, count * sizeof(float), cudaMemcpyDeviceToHost, stream);
  return values;
}

cudaGraphExec_t captured_graph(cudaStream_t stream, const std::function<void()>& calls) {
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  calls();
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) != cudaSuccess) return nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiateWithFlags(&executable, graph, 0);
  cudaGraphDestroy(graph);
  return executable;
}

bool holds_in_every_order(bool (*program)()) {
  return std::ranges::all_of(all_drains, [&](Drain drain) {
    const ScopedSettings scope([&](Settings& s) { s.drain = drain; });
    return program();
  });
}

}  // namespace lockstep::stand_in
