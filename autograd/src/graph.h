#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/autograd/function.h"

namespace lockstep::autograd::internal {

struct Hook {
  std::weak_ptr<std::function<void()>> function;
  bool reads_grads = true;  ///< So those in the GradQueue must be written first.
};

/// Where the gradient of a parameter ends up.
struct Leaf {
  /// Adds to the gradient, or sets it if there is none.
  void accumulate(const Tensor& addend);

  Tensor value;
  Tensor grad{};
  bool has_grad = false;  ///< If not, `grad` is only memory that waits to be overwritten.
  std::vector<Hook> hooks{};
};

/// An input of a node, and the form that its gradient must take.
struct Edge {
  std::shared_ptr<Node> node;  ///< Null if nobody wants the gradient.
  Shape shape;
  DType dtype;
};

struct SavedTensor {
  Tensor tensor;
  uint64_t version;
};

/// A recorded operation, or a leaf. Nodes own the nodes of their inputs.
struct Node {
  explicit Node(std::string operation);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::string name;
  uint64_t serial;  ///< Later nodes have larger ones.
  std::vector<Edge> inputs;
  std::vector<SavedTensor> saved;
  Backward backward;  ///< Empty once a pass has freed the node.
  /// If set, it does what `backward` would for the context's gradient plus `addend`. The engine
  /// then leaves the last addition to it, which saves a pass over memory.
  std::function<Gradients(const Context&, const Tensor& addend)> backward_of_sum;
  std::unique_ptr<Leaf> leaf;
};

struct VariableState {
  Tensor value;
  std::shared_ptr<Node> node{};
  bool requires_grad = false;
};

struct VariableAccess {
  static VariableState& state(const Variable& variable) { return variable.state(); }
};

/// Passes `grad` from `root` down to the leaves.
void run_backward(const std::shared_ptr<Node>& root, const Tensor& grad, bool retain_graph);

}  // namespace lockstep::autograd::internal
