#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/autograd/variable.h"
#include "lockstep/tensor/safetensors.h"

namespace lockstep::nn {
class Optimizer;
}

namespace lockstep::internal {
/// optimizer.set_lr(schedule(step)). In a CUDA graph, each replay gets the rate of its own step.
void set_lr_for_step(nn::Optimizer& optimizer, const std::function<double(int64_t)>& schedule,
                     int64_t step);
}  // namespace lockstep::internal

namespace lockstep::nn {

/// What Muon does with a group's matrices and filters.
enum class MuonRule {
  orthogonalize,
  /// Before each update, also scales each to a norm of the root of its rows, as airbench does.
  rescale_and_orthogonalize,
  sgd,  ///< For embeddings and the last layer.
};

/// Parameters with settings of their own. A group may be empty.
struct ParameterGroup {
  std::vector<Variable> parameters{};
  /// The group's learning rate is the optimiser's times this, so it follows a schedule.
  double lr_scale = 1;
  /// Replaces the optimiser's.
  std::optional<double> weight_decay{};
  /// Replaces that of Sgd or Muon.
  std::optional<double> momentum{};
  MuonRule muon = MuonRule::orthogonalize;
  /// If set, the optimiser's rate goes through it before lr_scale applies: for a group whose rate
  /// falls sooner than the others', say.
  std::function<double(double lr)> adjust_lr{};
};

/// Updates float32 parameters from their gradients, by PyTorch's formulas.
///
/// The constructors that take groups are templates only so that braces which fit both kinds of
/// vector, such as `{}`, mean parameters.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Leaves a parameter without a gradient alone: no decay, no momentum.
  virtual void step() = 0;
  /// Steps if the uint8 scalar `skip` is zero. The built-in optimisers decide on the device, where
  /// this default waits for it.
  virtual void step_unless(const Tensor& skip);
  void zero_grad();

  double lr() const { return lr_; }
  void set_lr(double lr);
  /// Those of all groups, one group after another.
  const std::vector<Variable>& parameters() const { return parameters_; }
  /// A plain list of parameters is one group.
  const std::vector<ParameterGroup>& parameter_groups() const { return groups_; }

  /// What it remembers from earlier steps, by names such as "3.momentum_buffer" for parameter 3.
  /// The tensors share storage with the optimiser. Settings, lr() among them, are not included.
  virtual StateDict state_dict() const;
  /// If any name or shape does not fit, it changes nothing and throws an InputError.
  virtual void load_state_dict(const StateDict& state);

  /// Whether the update of one element of this parameter reads the others, so that sharding must
  /// not cut it. It is numbered as in parameters().
  virtual bool needs_whole(size_t /*parameter*/) const { return false; }

 protected:
  enum class StateKind {
    like_parameter,
    counter,  ///< An int64 scalar.
  };

  Optimizer(std::vector<Variable> parameters, double lr);
  template <typename = void>
  Optimizer(std::vector<ParameterGroup> groups, double lr) : groups_(std::move(groups)) {
    set_lr(lr);
    collect_parameters();
  }

  /// Declares a tensor that is kept for each parameter. Returns its number, for state().
  size_t add_state(std::string name, StateKind kind = StateKind::like_parameter);
  /// It starts as zeros, and takes no memory until it is asked for.
  Tensor state(size_t number, size_t parameter);

  /// lr() as a float32 scalar beside the parameters. It keeps its address from step to step.
  const Tensor& lr_on_device();
  /// The same for a group's own rate.
  const Tensor& lr_on_device(size_t group);

  /// For a wrapper: from now on, whatever sets this learning rate sets that of `inner` too.
  void pass_lr_to(Optimizer& inner);

 private:
  friend void lockstep::internal::set_lr_for_step(Optimizer& optimizer,
                                                  const std::function<double(int64_t)>& schedule,
                                                  int64_t step);

  struct State {
    std::string name;
    StateKind kind;
    std::vector<Tensor> by_parameter;
  };

  struct DeviceRate {
    std::function<double(double)> from_lr;
    Tensor value;
  };

  void collect_parameters();
  Tensor zeros_for(StateKind kind, size_t parameter) const;
  const Tensor& rate_on_device(const ParameterGroup& group);

  std::vector<ParameterGroup> groups_;
  std::vector<Variable> parameters_;
  std::vector<State> states_;
  double lr_ = 0;
  /// By scale, and by the group if it adjusts the rate.
  std::map<std::pair<double, const ParameterGroup*>, DeviceRate> lrs_on_device_;
  Optimizer* inner_ = nullptr;
};

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(std::vector<Variable> parameters, const SgdOptions& options = {});
  template <typename = void>
  explicit Sgd(std::vector<ParameterGroup> groups, const SgdOptions& options = {})
      : Optimizer(std::move(groups), options.lr), options_(options) {
    check_options();
  }
  void step() override { step_unless({}); }
  void step_unless(const Tensor& skip) override;

 private:
  void check_options() const;

  SgdOptions options_;
  size_t velocity_ = add_state("momentum_buffer");
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

/// Weight decay is added to the gradient.
class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Variable> parameters, const AdamOptions& options = {});
  template <typename = void>
  explicit Adam(std::vector<ParameterGroup> groups, const AdamOptions& options = {})
      : Optimizer(std::move(groups), options.lr), options_(options) {
    check_options();
  }
  void step() override { step_unless({}); }
  void step_unless(const Tensor& skip) override;

 private:
  friend class AdamW;

  void check_options() const;

  AdamOptions options_;
  bool decoupled_decay_ = false;
  size_t mean_ = add_state("exp_avg");
  size_t square_ = add_state("exp_avg_sq");
  size_t steps_ = add_state("step", StateKind::counter);
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;
};

/// Weight decay shrinks the parameters directly.
class AdamW : public Adam {
 public:
  explicit AdamW(std::vector<Variable> parameters, const AdamWOptions& options = {});
  template <typename = void>
  explicit AdamW(std::vector<ParameterGroup> groups, const AdamWOptions& options = {})
      : Adam(std::move(groups),
             {options.lr, options.beta1, options.beta2, options.epsilon, options.weight_decay}) {
    decoupled_decay_ = true;
  }
};

/// Scales the gradients down, if need be, so that their joint L2 norm is at most `max_norm`.
/// Returns the norm that they had, summed in the order of the parameters.
Tensor clip_grad_norm(const std::vector<Variable>& parameters, double max_norm);

}  // namespace lockstep::nn
