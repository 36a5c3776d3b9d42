#include "graph.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::autograd {

using internal::Edge;
using internal::Node;
using internal::VariableAccess;
using lockstep::internal::require;

namespace {

std::atomic<uint64_t> next_serial = 0;

}  // namespace

void internal::Leaf::accumulate(const Tensor& addend) {
  if (has_grad) {
    grad += addend;
    return;
  }
  if (!grad.defined()) grad = Tensor::empty_like(value);
  grad.copy_from(addend);
  has_grad = true;
}

Node::Node(std::string operation) : name(std::move(operation)), serial(next_serial++) {}

// Left to themselves, the destructors of a long chain would nest until the stack overflowed.
Node::~Node() {
  std::vector<Edge> pending = std::move(inputs);
  while (!pending.empty()) {
    const std::shared_ptr<Node> node = std::move(pending.back().node);
    pending.pop_back();
    if (node.use_count() != 1) continue;
    std::ranges::move(node->inputs, std::back_inserter(pending));
    node->inputs.clear();
  }
}

const Tensor& Context::saved(size_t index) const {
  require(index < node_.saved.size(), "{} backward: asked for saved tensor {}, but {} were saved",
          node_.name, index, node_.saved.size());
  const auto& [tensor, version] = node_.saved[index];
  require(!tensor.defined() || tensor.version() == version,
          "{} backward: saved tensor {} ({}{}) was changed in place after the forward pass",
          node_.name, index, tensor.dtype(), tensor.shape());
  return tensor;
}

bool Context::needs(size_t input) const {
  return input < node_.inputs.size() && node_.inputs[input].node != nullptr;
}

Variable record(std::string name, Tensor result, const std::vector<Variable>& inputs,
                std::vector<Tensor> saved, Backward backward) {
  require(result.defined(), "{}: the result is undefined", name);
  const bool is_differentiable = is_floating(result.dtype());
  Variable output(std::move(result));
  if (!is_differentiable || !grad_enabled() ||
      std::ranges::none_of(inputs, &Variable::requires_grad)) {
    return output;
  }

  auto node = std::make_shared<Node>(std::move(name));
  node->backward = std::move(backward);
  for (const Variable& input : inputs) {
    Edge& edge = node->inputs.emplace_back();
    if (!input.requires_grad()) continue;
    const auto& state = VariableAccess::state(input);
    edge = {state.node, state.value.shape(), state.value.dtype()};
  }
  for (Tensor& tensor : saved) {
    const uint64_t version = tensor.defined() ? tensor.version() : 0;
    node->saved.push_back({std::move(tensor), version});
  }
  VariableAccess::state(output).node = std::move(node);
  VariableAccess::state(output).requires_grad = true;
  return output;
}

}  // namespace lockstep::autograd
