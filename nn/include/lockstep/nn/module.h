#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/autograd/variable.h"
#include "lockstep/tensor/random.h"
#include "lockstep/tensor/safetensors.h"

namespace lockstep::nn {

struct NamedVariable {
  std::string name;  ///< The path from the root module, such as "layer1.0.conv1.weight".
  Variable variable;
};

/// The tensors that load_state_dict() left out, by name.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys;     ///< Only the module has them.
  std::vector<std::string> unexpected_keys;  ///< Only the state has them.
  std::vector<std::string> mismatched_keys;  ///< Both have them, in different shapes.
};

/// A function with named state. A subclass registers its parts as it constructs them:
///
///     class Net : public nn::Module {
///      public:
///       explicit Net(Rng& rng) : fc_(add_module("fc", nn::Linear({.in = 784, .out = 10}, rng))) {}
///       Variable forward(const Variable& x) override { return fc_(x.flatten(1)); }
///
///      private:
///       nn::Linear& fc_;
///     };
class Module {
 public:
  Module() = default;
  /// Children stay where they are, so references to them survive a move.
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
  virtual ~Module() = default;

  virtual Variable forward(const Variable& input);
  Variable operator()(const Variable& input) { return forward(input); }

  /// A module of several inputs overrides this instead, and is called as module(a, b, ...).
  virtual Variable forward_many(const std::vector<Variable>& inputs);
  template <std::convertible_to<Variable>... More>
  Variable operator()(const Variable& first, const Variable& second, const More&... more) {
    return forward_many({first, second, more...});
  }

  /// A module's own, then its children's, in the order of registration.
  std::vector<Variable> parameters() const;
  std::vector<NamedVariable> named_parameters() const;
  std::vector<NamedVariable> named_buffers() const;

  /// The parameters and buffers. They share storage with the module.
  StateDict state_dict() const;
  /// Copies the values in, converting types. If any name or shape does not match, it changes
  /// nothing and throws an InputError that lists the mismatches.
  void load_state_dict(const StateDict& state);
  /// Unless it is `strict`, it copies what does match, and returns the rest.
  IncompatibleKeys load_state_dict(const StateDict& state, bool strict);

  /// Freezes or thaws all parameters, the descendants' too, and drops the gradients of frozen ones.
  /// Buffers, such as batch norm's statistics, go on changing unless the module is in eval().
  /// DistributedDataParallel refuses one that was frozen when it wrapped the module, and thaws.
  void set_requires_grad(bool required);

  /// Moves the parameters and buffers. Do it before making an optimiser or wrapping the module.
  void to(Device device);

  /// These three hold for all descendants too. A new module is training.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// Gives each module that draws random numbers its own fork of `rng`.
  void reseed(const Rng& rng);

  /// Visits this module, whose path is empty, and then each descendant.
  void for_each_module(const std::function<void(const std::string& path, Module&)>& visit);

 protected:
  /// To tie weights, register one parameter and use it twice.
  Variable add_parameter(const std::string& name, Tensor value);
  /// State that is saved with the parameters but has no gradient.
  Variable add_buffer(const std::string& name, Tensor value);

  /// Moves `child` to its final place, so it must hold no pointer to itself.
  template <std::derived_from<Module> Child>
  Child& add_module(const std::string& name, Child child) {
    return static_cast<Child&>(adopt(name, std::make_unique<Child>(std::move(child))));
  }

  /// Override it in a module that draws random numbers.
  virtual void on_reseed(const Rng& /*rng*/) {}

 private:
  using Members = std::vector<NamedVariable> Module::*;

  Module& adopt(const std::string& name, std::unique_ptr<Module> child);
  void check_new_name(const std::string& name) const;
  void collect(Members members, const std::string& path, std::vector<NamedVariable>& found) const;

  std::vector<NamedVariable> parameters_;
  std::vector<NamedVariable> buffers_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  bool training_ = true;
};

}  // namespace lockstep::nn
