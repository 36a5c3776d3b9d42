#include "lockstep/nn/optimizers.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::nn {

using internal::ParameterUpdate;
using internal::require;

namespace {

void require_not_negative(std::string_view name, double value) {
  require(value >= 0 && std::isfinite(value), "optimizer: {} must be 0 or more, but is {}", name,
          value);
}

}  // namespace

Optimizer::Optimizer(std::vector<Variable> parameters, double lr)
    : parameters_(std::move(parameters)) {
  set_lr(lr);
  require(!parameters_.empty(), "optimizer: there are no parameters");
  for (auto parameter = parameters_.begin(); parameter != parameters_.end(); ++parameter) {
    const auto position = parameter - parameters_.begin();
    const Tensor value = parameter->value();
    require(value.defined() && value.dtype() == DType::float32 && value.is_dense(),
            "optimizer: parameter {} is not a dense float32 tensor", position);
    require(std::none_of(parameters_.begin(), parameter,
                         [&](const Variable& other) { return other.is_same(*parameter); }),
            "optimizer: parameter {} is listed twice", position);
  }
}

void Optimizer::step_unless(const Tensor& skip) {
  if (skip.item<uint8_t>() == 0) step();
}

void Optimizer::zero_grad() {
  for (Variable& parameter : parameters_) parameter.zero_grad();
}

void Optimizer::set_lr(double lr) {
  require_not_negative("the learning rate", lr);
  lr_ = lr;
  if (lr_on_device_.defined()) lr_on_device_.fill(lr);
}

const Tensor& Optimizer::lr_on_device() {
  const Device device = parameters_.front().value().device();
  if (!lr_on_device_.defined() || lr_on_device_.device() != device) {
    lr_on_device_ = Tensor::full({}, lr_, {.device = device});
  }
  return lr_on_device_;
}

size_t Optimizer::add_state(std::string name, StateKind kind) {
  states_.push_back({std::move(name), kind, std::vector<Tensor>(parameters_.size())});
  return states_.size() - 1;
}

Tensor Optimizer::state(size_t number, size_t parameter) {
  Tensor& tensor = states_.at(number).by_parameter.at(parameter);
  if (!tensor.defined()) tensor = zeros_for(states_[number].kind, parameter);
  return tensor;
}

Tensor Optimizer::zeros_for(StateKind kind, size_t parameter) const {
  const Tensor value = parameters_[parameter].value();
  if (kind == StateKind::counter) return Tensor::zeros({}, {DType::int64, value.device()});
  return Tensor::zeros_like(value);
}

StateDict Optimizer::state_dict() const {
  StateDict all;
  for (const auto& [name, kind, tensors] : states_) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i].defined()) all[fmt::format("{}.{}", i, name)] = tensors[i];
    }
  }
  return all;
}

void Optimizer::load_state_dict(const StateDict& state) {
  StateDict unused = state;
  std::vector<State> loaded = states_;
  for (auto& [name, kind, tensors] : loaded) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto entry = unused.extract(fmt::format("{}.{}", i, name));
      tensors[i] = entry ? zeros_for(kind, i) : Tensor();
      if (!entry) continue;
      if (entry.mapped().shape() != tensors[i].shape()) {
        internal::reject("optimizer: {} has the shape {}, but must have {}", entry.key(),
                         entry.mapped().shape(), tensors[i].shape());
      }
      tensors[i].copy_from(entry.mapped());
    }
  }
  if (!unused.empty()) internal::reject("optimizer: it has no state {}", unused.begin()->first);
  states_ = std::move(loaded);
}

Sgd::Sgd(std::vector<Variable> parameters, const SgdOptions& options)
    : Optimizer(std::move(parameters), options.lr), options_(options) {
  require_not_negative("momentum", options.momentum);
  require_not_negative("weight decay", options.weight_decay);
  require(!options.nesterov || options.momentum > 0,
          "optimizer: Nesterov needs a momentum above 0");
}

void Sgd::step_unless(const Tensor& skip) {
  std::vector<ParameterUpdate> updates;
  for (size_t i = 0; i < parameters().size(); ++i) {
    const Variable& parameter = parameters()[i];
    if (!parameter.grad().defined()) continue;
    updates.push_back({parameter.value(), parameter.grad(),
                       options_.momentum > 0 ? state(velocity_, i) : Tensor()});
  }
  internal::sgd_update(updates, {options_.momentum, options_.weight_decay, options_.nesterov},
                       {lr_on_device(), skip});
}

Adam::Adam(std::vector<Variable> parameters, const AdamOptions& options)
    : Optimizer(std::move(parameters), options.lr), options_(options) {
  for (const double beta : {options.beta1, options.beta2}) {
    require(0 <= beta && beta < 1, "optimizer: a beta must be from 0 to below 1, but is {}", beta);
  }
  require_not_negative("epsilon", options.epsilon);
  require_not_negative("weight decay", options.weight_decay);
}

void Adam::step_unless(const Tensor& skip) {
  std::vector<ParameterUpdate> updates;
  for (size_t i = 0; i < parameters().size(); ++i) {
    const Variable& parameter = parameters()[i];
    if (!parameter.grad().defined()) continue;
    updates.push_back({parameter.value(), parameter.grad(), state(mean_, i), state(square_, i),
                       state(steps_, i)});
  }
  internal::adam_update(
      updates,
      {options_.beta1, options_.beta2, options_.epsilon, options_.weight_decay, decoupled_decay_},
      {lr_on_device(), skip});
}

AdamW::AdamW(std::vector<Variable> parameters, const AdamWOptions& options)
    : Adam(std::move(parameters),
           {options.lr, options.beta1, options.beta2, options.epsilon, options.weight_decay}) {
  decoupled_decay_ = true;
}

Tensor clip_grad_norm(const std::vector<Variable>& parameters, double max_norm) {
  require(max_norm > 0, "clip_grad_norm: the largest norm must be positive, but is {}", max_norm);
  std::vector<Tensor> grads;
  for (const Variable& parameter : parameters) {
    if (parameter.grad().defined()) grads.push_back(parameter.grad());
  }
  if (grads.empty()) return Tensor::zeros({});

  Tensor squares = Tensor::zeros({}, {.device = grads.front().device()});
  for (const Tensor& grad : grads) squares += internal::sum_of_squares(grad);
  Tensor norm = sqrt(squares);
  const Tensor scale = minimum(max_norm / (norm + 1e-6), 1);
  for (Tensor& grad : grads) grad *= scale;
  return norm;
}

}  // namespace lockstep::nn
