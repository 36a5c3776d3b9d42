#pragma once

#include <functional>
#include <map>
#include <string>

#include "lockstep/autograd/ops.h"
#include "lockstep/dist/ddp.h"

namespace lockstep::testing {

/// Parameters of zeros, whose gradients a test dictates. Those of four dimensions are
/// channels-last.
class GivenGradients : public nn::Module {
 public:
  /// Undefined if that virtual rank does not use the parameter.
  using GradientOf = std::function<Tensor(const nn::NamedVariable&, int virtual_rank)>;

  explicit GivenGradients(const std::map<std::string, Shape>& shapes, Device device = {}) {
    for (const auto& [name, shape] : shapes) {
      const Layout layout = shape.size() == 4 ? Layout::channels_last : Layout::row_major;
      add_parameter(name, Tensor::zeros(shape, {.device = device, .layout = layout}));
    }
  }

  /// One step's backward passes. Returns a copy of each averaged gradient, on the CPU.
  StateDict backward(dist::DistributedDataParallel& ddp, const GradientOf& gradient_of) const {
    for (Variable& parameter : parameters()) parameter.zero_grad();
    const Device device = parameters().front().value().device();
    for (const int virtual_rank : ddp.own_virtual_ranks()) {
      Variable loss = Tensor::zeros({}, {.device = device});
      for (const nn::NamedVariable& named : named_parameters()) {
        const Tensor gradient = gradient_of(named, virtual_rank);
        if (gradient.defined()) loss = loss + sum(named.variable * Variable(gradient.to(device)));
      }
      ddp.track(loss).backward();
    }
    StateDict averaged;
    for (const auto& [name, parameter] : named_parameters()) {
      if (parameter.grad().defined()) averaged[name] = parameter.grad().clone().to(Device::cpu());
    }
    return averaged;
  }
};

/// Normal numbers, which differ with the step, the virtual rank and the name's first letter.
inline GivenGradients::GradientOf noise_of_step(int step) {
  return [step](const nn::NamedVariable& parameter, int virtual_rank) {
    Rng rng = Rng(step).fork(virtual_rank).fork(parameter.name.front());
    return randn(parameter.variable.shape(), rng);
  };
}

/// Equal for equal bits.
inline std::string bytes_in(const StateDict& tensors) {
  return encode_safetensors({tensors});
}

}  // namespace lockstep::testing
