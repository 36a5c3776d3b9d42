#include "lockstep/autograd/variable.h"

#include <algorithm>
#include <ostream>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "graph.h"

namespace lockstep {

using autograd::internal::Leaf;
using autograd::internal::Node;
using autograd::internal::VariableState;
using internal::require;

namespace {

thread_local bool recording = true;

Leaf& leaf_of(const VariableState& state, std::string_view op) {
  require(state.node && state.node->leaf,
          "{}: only a leaf, made by Variable::parameter(), holds a gradient", op);
  autograd::internal::flush_queued_grads();
  return *state.node->leaf;
}

}  // namespace

Variable::Variable(Tensor value) {
  if (value.defined()) state_ = std::make_shared<VariableState>(VariableState{std::move(value)});
}

Variable Variable::parameter(Tensor value) {
  Variable variable(std::move(value));
  variable.set_requires_grad(true);
  return variable;
}

Tensor Variable::value() const {
  return defined() ? state_->value : Tensor();
}

const Shape& Variable::shape() const {
  return state().value.shape();
}

bool Variable::requires_grad() const {
  return defined() && state_->requires_grad;
}

void Variable::set_requires_grad(bool required) {
  VariableState& self = state();
  require(!self.node || self.node->leaf,
          "set_requires_grad: the variable is the result of an operation, not a leaf");
  if (required && !self.node) {
    require(is_floating(self.value.dtype()),
            "only floating-point variables have gradients, but this one holds {}",
            self.value.dtype());
    self.node = std::make_shared<Node>("leaf");
    self.node->leaf = std::make_unique<Leaf>(Leaf{self.value});
  }
  self.requires_grad = required;
}

void Variable::move_to(Device device) {
  VariableState& self = state();
  if (self.value.device() == device) return;
  if (!self.node) {
    self.value = self.value.to(device);
    return;
  }
  Leaf& leaf = leaf_of(self, "move_to");
  require(std::ranges::all_of(leaf.hooks, [](const auto& hook) { return hook.function.expired(); }),
          "move_to: the parameter has a hook; move a module before wrapping it in "
          "DistributedDataParallel");
  leaf.value = self.value = self.value.to(device);
  leaf.grad = leaf.has_grad ? leaf.grad.to(device) : Tensor();
}

void Variable::backward(const BackwardOptions& options) const {
  const VariableState& self = state();
  require(self.requires_grad,
          "backward: the variable depends on no parameter, or was computed under NoGrad");
  Tensor grad = options.gradient;
  if (!grad.defined()) {
    require(self.value.numel() == 1,
            "backward: expected a single number, but the shape is {}; reduce it or pass a gradient",
            shape());
    grad = Tensor::empty_like(self.value).fill(1);
  }
  require(grad.shape() == shape(), "backward: the gradient has shape {}, but the variable has {}",
          grad.shape(), shape());
  // The copy keeps the graph alive even if a hook drops this variable.
  const std::shared_ptr<Node> root = self.node;
  autograd::internal::run_backward(root, grad.to(self.value.dtype()).to(self.value.device()),
                                   options.retain_graph);
}

Tensor Variable::grad() const {
  autograd::internal::flush_queued_grads();
  const Node* node = state().node.get();
  return node && node->leaf && node->leaf->has_grad ? node->leaf->grad : Tensor();
}

void Variable::set_grad(const Tensor& gradient) {
  Leaf& leaf = leaf_of(state(), "set_grad");
  require(gradient.defined() && gradient.shape() == shape(),
          "set_grad: the gradient has shape {}, but the variable has {}", gradient.shape(),
          shape());
  leaf.has_grad = false;
  leaf.accumulate(gradient);
}

void Variable::zero_grad() {
  const Node* node = state().node.get();
  if (node && node->leaf) node->leaf->has_grad = false;
}

void Variable::keep_grad_in(Tensor buffer) {
  Leaf& leaf = leaf_of(state(), "keep_grad_in");
  const Tensor& value = leaf.value;
  require(internal::same_layout(buffer, value) && buffer.dtype() == value.dtype() &&
              buffer.device() == value.device(),
          "keep_grad_in: expected {}{} with strides {}, but got {}{} with strides {}",
          value.dtype(), value.shape(), value.strides(), buffer.dtype(), buffer.shape(),
          buffer.strides());
  if (leaf.has_grad) buffer.copy_from(leaf.grad);
  leaf.grad = std::move(buffer);
}

HookHandle Variable::on_grad_ready(std::function<void()> hook) {
  Leaf& leaf = leaf_of(state(), "on_grad_ready");
  std::erase_if(leaf.hooks, [](const auto& registered) { return registered.function.expired(); });
  HookHandle handle;
  handle.hook_ = std::make_shared<std::function<void()>>(std::move(hook));
  leaf.hooks.push_back({handle.hook_});
  return handle;
}

HookHandle autograd::internal::on_grad_queued(Variable& leaf, std::function<void()> hook) {
  HookHandle handle = leaf.on_grad_ready(std::move(hook));
  VariableAccess::state(leaf).node->leaf->hooks.back().reads_grads = false;
  return handle;
}

VariableState& Variable::state() const {
  require(defined(), "the variable is undefined");
  return *state_;
}

std::ostream& operator<<(std::ostream& stream, const Variable& variable) {
  return stream << variable.value();
}

NoGrad::NoGrad() : was_enabled_(std::exchange(recording, false)) {}

NoGrad::~NoGrad() {
  recording = was_enabled_;
}

bool grad_enabled() {
  return recording;
}

}  // namespace lockstep
