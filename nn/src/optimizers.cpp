#include "lockstep/nn/optimizers.h"

#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/graph.h"
#include "lockstep/internal/training_ops.h"

#include "optimizer_options.h"

namespace lockstep::nn {

using internal::ParameterUpdate;
using internal::require;

Optimizer::Optimizer(std::vector<Variable> parameters, double lr)
    : Optimizer(one_group(std::move(parameters)), lr) {}

void Optimizer::collect_parameters() {
  std::vector<size_t> group_of;
  for (size_t group = 0; group < groups_.size(); ++group) {
    const ParameterGroup& own = groups_[group];
    require_not_negative(fmt::format("the lr_scale of group {}", group), own.lr_scale);
    require_not_negative(fmt::format("the weight decay of group {}", group),
                         own.weight_decay.value_or(0));
    require_not_negative(fmt::format("the momentum of group {}", group), own.momentum.value_or(0));
    for (const Variable& parameter : own.parameters) {
      const size_t position = parameters_.size();
      const Tensor value = parameter.value();
      require(value.defined() && value.dtype() == DType::float32 && value.is_dense(),
              "optimizer: parameter {} is not a dense float32 tensor", position);
      for (size_t earlier = 0; earlier < position; ++earlier) {
        if (!parameters_[earlier].is_same(parameter)) continue;
        require(group_of[earlier] == group,
                "optimizer: parameter {} is in both group {} and group {}", earlier,
                group_of[earlier], group);
        internal::fail("optimizer: parameter {} is listed twice", position);
      }
      parameters_.push_back(parameter);
      group_of.push_back(group);
    }
  }
  require(!parameters_.empty(), "optimizer: there are no parameters");
}

void Optimizer::step_unless(const Tensor& skip) {
  if (skip.item<uint8_t>() == 0) step();
}

void Optimizer::zero_grad() {
  for (Variable& parameter : parameters_) parameter.zero_grad();
}

void Optimizer::set_lr(double lr) {
  require_not_negative("the learning rate", lr);
  for (Optimizer* next = this; next != nullptr; next = next->inner_) {
    next->lr_ = lr;
    for (auto& [key, rate] : next->lrs_on_device_) rate.value.fill(rate.from_lr(lr));
  }
}

void Optimizer::pass_lr_to(Optimizer& inner) {
  inner_ = &inner;
  inner.set_lr(lr_);
}

const Tensor& Optimizer::lr_on_device() {
  return rate_on_device({});
}

const Tensor& Optimizer::lr_on_device(size_t group) {
  require(group < groups_.size(), "optimizer: there is no group {} among {}", group,
          groups_.size());
  return rate_on_device(groups_[group]);
}

const Tensor& Optimizer::rate_on_device(const ParameterGroup& group) {
  const Device device = parameters_.front().value().device();
  DeviceRate& rate = lrs_on_device_[{group.lr_scale, group.adjust_lr ? &group : nullptr}];
  if (rate.value.defined() && rate.value.device() == device) return rate.value;
  rate.from_lr = [scale = group.lr_scale, adjust = group.adjust_lr](double lr) {
    return (adjust ? adjust(lr) : lr) * scale;
  };
  return rate.value = Tensor::full({}, rate.from_lr(lr_), {.device = device});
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
    : Sgd(one_group(std::move(parameters)), options) {}

void Sgd::check_options() const {
  require_not_negative("momentum", options_.momentum);
  require_not_negative("weight decay", options_.weight_decay);
  require(!options_.nesterov || options_.momentum > 0,
          "optimizer: Nesterov needs a momentum above 0");
}

void Sgd::step_unless(const Tensor& skip) {
  size_t next = 0;
  for (size_t g = 0; g < parameter_groups().size(); ++g) {
    const ParameterGroup& group = parameter_groups()[g];
    const double momentum = group.momentum.value_or(options_.momentum);
    std::vector<ParameterUpdate> updates;
    for (const Variable& parameter : group.parameters) {
      const size_t i = next++;
      if (!parameter.grad().defined()) continue;
      updates.push_back(
          {parameter.value(), parameter.grad(), momentum > 0 ? state(velocity_, i) : Tensor()});
    }
    const double decay = group.weight_decay.value_or(options_.weight_decay);
    internal::sgd_update(updates, {momentum, decay, options_.nesterov}, {lr_on_device(g), skip});
  }
}

Adam::Adam(std::vector<Variable> parameters, const AdamOptions& options)
    : Adam(one_group(std::move(parameters)), options) {}

void Adam::check_options() const {
  for (const double beta : {options_.beta1, options_.beta2}) {
    require(0 <= beta && beta < 1, "optimizer: a beta must be from 0 to below 1, but is {}", beta);
  }
  for (const ParameterGroup& group : parameter_groups())
    require(!group.momentum, "optimizer: a group has a momentum, which Adam does not take");
  require_not_negative("epsilon", options_.epsilon);
  require_not_negative("weight decay", options_.weight_decay);
}

void Adam::step_unless(const Tensor& skip) {
  size_t next = 0;
  for (size_t g = 0; g < parameter_groups().size(); ++g) {
    const ParameterGroup& group = parameter_groups()[g];
    std::vector<ParameterUpdate> updates;
    for (const Variable& parameter : group.parameters) {
      const size_t i = next++;
      if (!parameter.grad().defined()) continue;
      updates.push_back({parameter.value(), parameter.grad(), state(mean_, i), state(square_, i),
                         state(steps_, i)});
    }
    const double decay = group.weight_decay.value_or(options_.weight_decay);
    internal::adam_update(
        updates, {options_.beta1, options_.beta2, options_.epsilon, decay, decoupled_decay_},
        {lr_on_device(g), skip});
  }
}

AdamW::AdamW(std::vector<Variable> parameters, const AdamWOptions& options)
    : AdamW(one_group(std::move(parameters)), options) {}

Tensor clip_grad_norm(const std::vector<Variable>& parameters, double max_norm) {
  require(max_norm > 0, "clip_grad_norm: the largest norm must be positive, but is {}", max_norm);
  std::vector<Tensor> grads;
  for (const Variable& parameter : parameters) {
    if (parameter.grad().defined()) grads.push_back(parameter.grad());
  }
  return grads.empty() ? Tensor::zeros({}) : internal::clip_norm(grads, max_norm);
}

}  // namespace lockstep::nn

void lockstep::internal::set_lr_for_step(nn::Optimizer& optimizer,
                                         const std::function<double(int64_t)>& schedule,
                                         int64_t step) {
  Capture* capture = Capture::current();
  if (capture == nullptr) return optimizer.set_lr(schedule(step));
  for (nn::Optimizer* next = &optimizer; next != nullptr; next = next->inner_) {
    for (auto& [key, rate] : next->lrs_on_device_) {
      rate.value.copy_from(capture->float_argument([schedule, own = rate.from_lr](int64_t number) {
        return static_cast<float>(own(schedule(number)));
      }));
    }
  }
}
