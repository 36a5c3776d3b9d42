#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/autograd/variable.h"

/// How to define a differentiable function. The built-in ones are written the same way:
///
///     Variable square(const Variable& x) {
///       return autograd::record("square", x.value() * x.value(), {x}, {x.value()},
///                               [](const autograd::Context& context) -> autograd::Gradients {
///                                 return {2 * context.saved(0) * context.grad()};
///                               });
///     }
namespace lockstep::autograd {

namespace internal {
struct Node;
}

/// What a backward function is told.
class Context {
 public:
  Context(const internal::Node& node, const Tensor& grad) : node_(node), grad_(grad) {}

  /// The gradient of the function's result. Other functions may share it: do not write to it.
  const Tensor& grad() const { return grad_; }
  /// Throws if the tensor was written to after it was saved.
  const Tensor& saved(size_t index) const;
  /// Whether anyone wants the gradient of this input.
  bool needs(size_t input) const;

 private:
  const internal::Node& node_;
  const Tensor& grad_;
};

/// One gradient per input, undefined where there is none. The engine sums a gradient over the
/// dimensions along which its input was broadcast, and converts it to the input's type.
using Gradients = std::vector<Tensor>;
using Backward = std::function<Gradients(const Context&)>;

/// Makes `result` a function of `inputs`, some of which may be undefined. List the tensors that
/// `backward` reads in `saved` rather than capturing them, so that changes to them are caught.
Variable record(std::string name, Tensor result, const std::vector<Variable>& inputs,
                std::vector<Tensor> saved, Backward backward);

/// From a hook or a backward function: runs `callback` when the current pass has succeeded.
void after_backward(std::function<void()> callback);

namespace internal {
/// From a hook: whether the current pass has nothing left to compute.
bool is_pass_exhausted();
/// From a hook or a backward function: whether a running pass has yet to reach this leaf.
bool is_pending(const Variable& leaf);
/// Likewise: whether a result that is still alive depends on this leaf, but the pass does not.
bool is_only_in_other_graphs(const Variable& leaf);

/// As on_grad_ready(), but the write to the gradient may still be queued, to share a launch with
/// others. grad() and flush_queued_grads() carry out all such writes of this thread's pass.
HookHandle on_grad_queued(Variable& leaf, std::function<void()> hook);
void flush_queued_grads();
}  // namespace internal

}  // namespace lockstep::autograd
