#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "lockstep/tensor/image_ops.h"

#include "cuda/cudnn.h"

namespace lockstep::cuda {

enum class ConvPass { forward, backward_input, backward_weight };

/// The three tensors of any pass, in this order: input, weight and output, or their gradients.
/// They are channels-last, and start on a multiple of 16 bytes.
using ConvTensors = std::array<Tensor, 3>;

/// The position among them of the one that a pass writes.
int result_of(ConvPass pass);

/// All that a plan depends on.
struct ConvProblem {
  ConvPass pass;
  DType dtype;
  std::array<Shape, 3> shapes;
  Conv2dOptions options;
  bool adds_to_result;
  bool tf32;
  bool deterministic;
};

bool operator<(const ConvProblem& a, const ConvProblem& b);

/// One of cuDNN's engines, set up for one problem.
class ConvPlan {
 public:
  explicit ConvPlan(Descriptor plan);

  Tensor new_workspace(Device gpu) const;
  cudnnStatus_t run(cudnnHandle_t handle, const ConvTensors& tensors,
                    const Tensor& workspace) const;
  int64_t workspace_bytes() const { return workspace_bytes_; }

 private:
  Descriptor plan_;
  int64_t workspace_bytes_;
};

/// Offers the plans that the problem's settings allow, the most promising first, until `visit`
/// returns false. The order depends on no timing.
void for_each_plan(cudnnHandle_t handle, const ConvProblem& problem,
                   const std::function<bool(const ConvPlan&)>& visit);

}  // namespace lockstep::cuda
