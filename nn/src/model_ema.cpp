#include "lockstep/nn/model_ema.h"

#include "lockstep/internal/check.h"
#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::nn {
namespace {

/// An update turns -0 into 0, and a frozen weight is to keep even that bit.
Tensor with_signs_of_zeros(Tensor average, const Tensor& weight) {
  return average.copy_from(where(equal(average, weight), weight, average));
}

}  // namespace

ModelEma::ModelEma(const Module& module, double decay) : decay_(decay) {
  internal::require(0 <= decay && decay <= 1, "ModelEma: decay must be from 0 to 1, but is {}",
                    decay);
  for (const auto& [name, weight] : module.state_dict()) {
    if (entries_.empty()) negative_rate_ = Tensor::full({}, decay - 1, {.device = weight.device()});
    internal::require(weight.device() == negative_rate_.device(),
                      "ModelEma: expected all of the module on {}, but {} is on {}",
                      negative_rate_.device(), name, weight.device());
    entries_.push_back({name, weight, weight.clone()});
  }
}

void ModelEma::update() {
  std::vector<internal::ParameterUpdate> updates;
  std::vector<Tensor> targets;
  std::vector<Tensor> sources;
  for (auto& [name, weight, average] : entries_) {
    if (weight.numel() == 0) continue;
    const bool is_copied = decay_ == 0 || !is_floating(weight.dtype());
    if (is_copied && weight.is_dense()) {
      targets.push_back(average);
      sources.push_back(weight);
    } else if (is_copied) {
      average.copy_from(weight);
    } else if (weight.is_dense() && weight.dtype() == DType::float32) {
      updates.push_back({.value = average, .grad = weight});
    } else {
      average += (weight - average) * (1 - decay_);
    }
  }
  internal::copy_each(targets, sources);
  if (updates.empty()) return;
  // This makes SGD's fused kernel compute average += (1 - decay) x (weight - average). In that
  // form, rounding cannot move the average of a weight that never changes.
  internal::sgd_update(updates, {.momentum = 0, .weight_decay = -1, .nesterov = false},
                       {.lr = negative_rate_, .skip = {}});
}

void ModelEma::swap() {
  for (auto& [name, weight, average] : entries_) {
    const Tensor incoming = with_signs_of_zeros(average, weight).clone();
    average.copy_from(weight);
    weight.copy_from(incoming);
  }
}

StateDict ModelEma::state_dict() const {
  StateDict state;
  for (const auto& [name, weight, average] : entries_)
    state[name] = with_signs_of_zeros(average, weight);
  return state;
}

void ModelEma::load_state_dict(const StateDict& state) {
  for (const Entry& entry : entries_) {
    const auto found = state.find(entry.name);
    if (found == state.end() || !found->second.defined() ||
        found->second.shape() != entry.average.shape())
      internal::reject("ModelEma: the state has no {} of shape {}", entry.name,
                       entry.average.shape());
  }
  if (state.size() != entries_.size()) {
    internal::reject("ModelEma: expected a state of {} tensors, but got {}", entries_.size(),
                     state.size());
  }
  for (Entry& entry : entries_) entry.average.copy_from(state.at(entry.name));
}

}  // namespace lockstep::nn
