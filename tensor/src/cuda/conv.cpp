#include <cstdio>
#include <iostream>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

#include "cuda/conv_plan.h"
#include "cuda/cuda_backend.h"
#include "cuda/memory.h"

namespace lockstep::cuda {

/// A cuDNN handle, and the plan that was chosen for each problem so far.
class Convolutions {
 public:
  explicit Convolutions(const Stream& stream) : stream_(stream) {
    stream.use();
    check_cudnn(cudnn().create(&handle_), "starting");
  }

  void run(ConvPass pass, ConvTensors tensors, const Conv2dOptions& options,
           bool adds_to_result = false) {
    for (Tensor& tensor : tensors) tensor = aligned(tensor);
    const auto& [x, w, y] = tensors;
    const ConvProblem problem{pass,           x.dtype(),      {x.shape(), w.shape(), y.shape()},
                              options,        adds_to_result, tf32(),
                              deterministic()};
    follow_stream();
    auto known = plans_.find(problem);
    if (known == plans_.end()) known = plans_.emplace(problem, choose(problem, tensors)).first;
    const ConvPlan& plan = known->second;
    check_cudnn(plan.run(handle_, tensors, plan.new_workspace(x.device())),
                "running a convolution");
  }

 private:
  static constexpr int most_plans_timed = 10;
  /// A constant, so that the choice, and with it the bits, depend on the free memory only when
  /// that runs out.
  static constexpr int64_t modest_workspace = 512 << 20;

  /// A capture diverts it.
  void follow_stream() {
    cudaStream_t stream = stream_.use();
    if (stream == followed_) return;
    check_cudnn(cudnn().set_stream(handle_, stream), "taking its stream");
    followed_ = stream;
  }

  /// The first plan that runs, or without determinism the fastest of the first few.
  ConvPlan choose(const ConvProblem& problem, ConvTensors tensors) {
    Tensor& result = tensors[result_of(problem.pass)];
    result = Tensor::zeros_like(result);  // The real one may hold the bias.

    std::optional<ConvPlan> best;
    float least_time = std::numeric_limits<float>::infinity();
    std::string obstacle = "none of its engines takes it";
    int working = 0;
    int64_t most_workspace = modest_workspace;
    std::optional<int64_t> refused_workspace;
    const auto try_out = [&](const ConvPlan& plan) {
      if (plan.workspace_bytes() > most_workspace) return true;
      // Each refusal empties the allocator's cache, and waits for the GPU.
      if (refused_workspace && plan.workspace_bytes() >= *refused_workspace) return true;
      Tensor workspace;
      try {
        workspace = plan.new_workspace(stream_.device());
      } catch (const Error& error) {
        obstacle = error.what();
        refused_workspace = plan.workspace_bytes();
        return true;
      }
      if (const cudnnStatus_t status = plan.run(handle_, tensors, workspace);
          status != CUDNN_STATUS_SUCCESS) {
        obstacle = describe(status);
        cudaGetLastError();
        return true;
      }
      if (const float time = problem.deterministic ? 0 : time_of(plan, tensors, workspace);
          time < least_time) {
        least_time = time;
        best = plan;
      }
      return !problem.deterministic && ++working < most_plans_timed;
    };
    for (int round = 0; round < 2 && !best; ++round) {
      for_each_plan(handle_, problem, try_out);
      most_workspace = std::numeric_limits<int64_t>::max();
    }
    if (best && refused_workspace && problem.deterministic) warn_of_other_bits();
    if (best) return *best;
    internal::fail(
        "conv2d: cuDNN has no {}plan for this convolution in {} (input {}, weight {}): {}",
        problem.deterministic ? "deterministic " : "", problem.dtype, problem.shapes[0],
        problem.shapes[1], obstacle);
  }

  void warn_of_other_bits() {
    if (std::exchange(has_warned_, true)) return;
    std::cerr << fmt::format(
        "warning: {} has no memory for cuDNN's first choice of engine, so the bits may "
        "differ from those of a run with more\n",
        stream_.device());
  }

  float time_of(const ConvPlan& plan, const ConvTensors& tensors, const Tensor& workspace) {
    Event start(stream_.device(), Event::Timing::on);
    Event end(stream_.device(), Event::Timing::on);
    start.record(stream_);
    for (int repeat = 0; repeat < 3; ++repeat)
      check_cudnn(plan.run(handle_, tensors, workspace), "timing a convolution");
    end.record(stream_);
    return end.milliseconds_since(start);
  }

  const Stream& stream_;
  cudnnHandle_t handle_ = nullptr;
  cudaStream_t followed_ = nullptr;
  std::map<ConvProblem, ConvPlan> plans_;
  bool has_warned_ = false;
};

Convolutions& CudaBackend::convolutions(DType dtype) {
  require_arithmetic_in("conv2d", dtype);
  if (!convolutions_) convolutions_ = std::make_shared<Convolutions>(stream_);
  return *convolutions_;
}

void CudaBackend::conv2d(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
                         const Conv2dOptions& options) {
  // Adding the products to the bias, and not the reverse, rounds a 16-bit result only once.
  if (bias.defined()) copy(out, bias.reshape({-1, 1, 1}));
  const std::scoped_lock lock(library_mutex_);
  convolutions(out.dtype()).run(ConvPass::forward, {input, weight, out}, options, bias.defined());
}

void CudaBackend::conv2d_backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                                        const Conv2dOptions& options) {
  const std::scoped_lock lock(library_mutex_);
  convolutions(out.dtype()).run(ConvPass::backward_input, {out, weight, grad}, options);
}

void CudaBackend::conv2d_backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                                         const Conv2dOptions& options) {
  const std::scoped_lock lock(library_mutex_);
  convolutions(out.dtype()).run(ConvPass::backward_weight, {input, out, grad}, options);
}

}  // namespace lockstep::cuda
