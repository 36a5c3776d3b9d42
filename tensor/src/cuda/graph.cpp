#include "lockstep/internal/graph.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "lockstep/internal/check.h"

#include "cuda/cuda_backend.h"
#include "cuda/graph_arguments.h"
#include "memory_pool.h"
#include "storage.h"

namespace lockstep::cuda {
namespace {

using internal::MemoryPool;
using internal::Storage;

class CudaGraph final : public internal::Graph {
 public:
  explicit CudaGraph(CudaBackend& backend)
      : backend_(backend), arguments_(backend), pool_(backend.stream().device()) {}

  void capture(const std::function<void()>& work) override;

  void replay(int64_t step) override {
    arguments_.upload(step);
    // Autograd must notice the writes.
    for (const auto& [storage, is_written] : used_) {
      if (is_written) storage->version.fetch_add(1, std::memory_order_relaxed);
    }
    for (const auto& call : calls_) call();
  }

  bool lend_memory_to(const std::function<void()>& work) override {
    // The pool first grows in the capture, where a lack of memory only costs the graph.
    const auto scope =
        calls_.empty() ? MemoryPool::Scope(backend_.stream().device()) : MemoryPool::Scope(pool_);
    work();
    return !scope.has_tensors();
  }

  std::vector<Tensor> outputs() const override {
    std::vector<Tensor> all;
    for (const auto& [storage, is_written] : used_) {
      if (is_written) all.push_back(internal::TensorAccess::all_bytes_of(storage));
    }
    return all;
  }

 private:
  friend class GraphRecorder;

  CudaBackend& backend_;
  GraphArguments arguments_;
  MemoryPool pool_;
  std::map<std::shared_ptr<Storage>, bool> used_;  ///< Outside the pool: whether it is written.
  std::vector<std::function<void()>> calls_;       ///< The launches, and what lies between them.
};

/// It records on a stream of its own. Other threads, such as the loader's, go on using the compute
/// stream, and their work must stay out of the graph.
class GraphRecorder final : public internal::Capture {
 public:
  GraphRecorder(CudaGraph& graph, const Stream& compute, const Stream& recording)
      : graph_(graph),
        compute_(compute),
        recording_(recording),
        diversion_(compute, recording),
        in_pool_(graph.pool_) {
    begin();
    active = this;
  }
  GraphRecorder(const GraphRecorder&) = delete;
  GraphRecorder& operator=(const GraphRecorder&) = delete;
  /// What was recorded since the last split is dropped.
  ~GraphRecorder() {
    active = nullptr;
    cudaGraph_t rest = nullptr;
    if (is_open_ && cudaStreamEndCapture(handle_, &rest) == cudaSuccess) cudaGraphDestroy(rest);
    cudaGetLastError();
  }

  Tensor argument(internal::OfStep<uint64_t> value) override {
    return graph_.arguments_.add(std::move(value));
  }

  Tensor float_argument(internal::OfStep<float> value) override {
    const auto bits = [value](int64_t step) { return std::bit_cast<uint32_t>(value(step)); };
    // A GPU is little-endian, so they are the first four bytes.
    return internal::TensorAccess::first_element_as(argument(bits), DType::float32);
  }

  void call_at_split(std::function<void()> call) override { pending_.push_back(std::move(call)); }

  void split() override {
    if (has_work()) {
      graph_.calls_.push_back(end());
      begin();
    }
    std::ranges::move(std::exchange(pending_, {}), std::back_inserter(graph_.calls_));
  }

  bool has_work() const override { return diversion_.is_used; }

  void note_use(const std::shared_ptr<Storage>& storage, bool is_write) override {
    if (storage->device == Device::cpu()) return;
    internal::require(storage->device == compute_.device(), "the step uses both {} and {}",
                      compute_.device(), storage->device);
    if (!storage->pool || storage->pool != MemoryPool::current(storage->device))
      graph_.used_[storage] |= is_write;
  }

 private:
  void begin() {
    handle_ = recording_.use();
    // In the global mode, the loader's and NCCL's threads could not wait for their events.
    check(cudaStreamBeginCapture(handle_, cudaStreamCaptureModeThreadLocal), "starting a capture");
    is_open_ = true;
    diversion_.is_used = false;
  }

  /// Returns the call that launches what was recorded.
  std::function<void()> end() {
    cudaGraph_t recorded = nullptr;
    is_open_ = false;
    check(cudaStreamEndCapture(recording_.use(), &recorded), "ending a capture");
    cudaGraphExec_t handle = nullptr;
    const cudaError_t status = cudaGraphInstantiateWithFlags(&handle, recorded, 0);
    cudaGraphDestroy(recorded);
    check(status, "instantiating a graph");
    return [executable = std::shared_ptr<CUgraphExec_st>(handle, cudaGraphExecDestroy),
            &stream = compute_] {
      check(cudaGraphLaunch(executable.get(), stream.use()), "launching a graph");
    };
  }

  CudaGraph& graph_;
  const Stream& compute_;
  const Stream& recording_;
  Stream::Diversion diversion_;
  MemoryPool::Scope in_pool_;
  cudaStream_t handle_ = nullptr;
  bool is_open_ = false;
  std::vector<std::function<void()>> pending_;
};

void CudaGraph::capture(const std::function<void()>& work) {
  internal::require(internal::Capture::current() == nullptr, "a capture is already under way");
  backend_.with_capture_stream([&](const Stream& recording) {
    GraphRecorder recorder(*this, backend_.stream(), recording);
    work();
    recorder.split();
  });
}

}  // namespace
}  // namespace lockstep::cuda

std::unique_ptr<lockstep::internal::Graph> lockstep::internal::make_graph(Device gpu) {
  return std::make_unique<cuda::CudaGraph>(cuda::CudaBackend::of(gpu));
}
