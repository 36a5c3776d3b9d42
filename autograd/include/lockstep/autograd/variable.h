#pragma once

#include <functional>
#include <iosfwd>
#include <memory>

#include "lockstep/tensor/tensor.h"

namespace lockstep {

namespace autograd::internal {
struct VariableState;
struct VariableAccess;
}  // namespace autograd::internal

/// Keeps a hook registered for as long as it lives.
class [[nodiscard]] HookHandle {
 public:
  HookHandle() = default;

 private:
  friend class Variable;
  std::shared_ptr<std::function<void()>> hook_;
};

struct BackwardOptions {
  Tensor gradient{};          ///< Of the same shape as the value. A single number needs none.
  bool retain_graph = false;  ///< Keeps the saved tensors, so that backward can run again.
};

/// A tensor that remembers how it was computed. Copies refer to the same variable.
class Variable {
 public:
  /// An undefined variable, which stands for "none".
  Variable() = default;
  /// A constant. The conversion is implicit, so tensors mix freely with variables.
  Variable(Tensor value);
  /// A leaf: backward() adds to its grad().
  static Variable parameter(Tensor value);

  // As with Tensor, assigning to a temporary would change nothing, and does not compile.
  Variable(const Variable&) = default;
  Variable(Variable&&) noexcept = default;
  Variable& operator=(const Variable&) & = default;
  Variable& operator=(Variable&&) & noexcept = default;
  ~Variable() = default;

  bool defined() const { return state_ != nullptr; }
  /// Shares storage with the variable, and has no history. Undefined if the variable is.
  Tensor value() const;
  const Shape& shape() const;
  int ndim() const { return shape().size(); }
  int64_t size(int dim) const { return value().size(dim); }
  template <Element T = float>
  T item() const {
    return value().item<T>();
  }
  bool requires_grad() const;
  /// Freezes or thaws a leaf, for graphs built from now on.
  void set_requires_grad(bool required);
  bool is_same(const Variable& other) const { return state_ == other.state_; }

  // Differentiable forms of Tensor's views and conversions.

  Variable reshape(const Shape& shape) const;
  Variable flatten(int first_dim = 0) const;
  Variable permute(const Dims& order) const;
  Variable transpose(int dim_a, int dim_b) const;
  Variable slice(int dim, int64_t start, int64_t end, int64_t step = 1) const;
  Variable select(int dim, int64_t index) const;
  Variable squeeze(int dim) const;
  Variable unsqueeze(int dim) const;
  Variable expand(const Shape& shape) const;
  Variable to(DType dtype) const;
  Variable to(Device device) const;

  /// Moves a leaf or a constant itself, gradient and all, so that every copy of the variable sees
  /// it on `device`. Throws if it has a hook, as it does under DistributedDataParallel.
  void move_to(Device device);

  /// Adds the gradient of this variable to the grad() of every leaf that it depends on.
  void backward(const BackwardOptions& options = {}) const;

  // The gradient of a leaf.

  /// Undefined until a backward pass reaches the leaf. It has the value's order in memory.
  Tensor grad() const;
  /// Copies `gradient` into grad().
  void set_grad(const Tensor& gradient);
  /// Makes grad() undefined, and keeps its memory for the next pass to write to.
  void zero_grad();
  /// Makes `buffer`, which has the value's shape and strides, the memory behind grad().
  void keep_grad_in(Tensor buffer);
  /// Calls `hook` once in each backward pass that reaches the leaf, as soon as grad() is complete.
  HookHandle on_grad_ready(std::function<void()> hook);

 private:
  friend struct autograd::internal::VariableAccess;

  autograd::internal::VariableState& state() const;

  std::shared_ptr<autograd::internal::VariableState> state_;
};

std::ostream& operator<<(std::ostream& stream, const Variable& variable);

/// While one lives, this thread records no graph.
class NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_enabled_;
};

/// False inside a NoGrad scope, and during backward.
bool grad_enabled();

}  // namespace lockstep
