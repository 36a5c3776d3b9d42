#include "lockstep/nn/muon.h"

#include <cmath>

#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/ops.h"

#include "optimizer_options.h"

namespace lockstep::nn {
namespace {

using internal::ParameterUpdate;

bool is_orthogonalized(const ParameterGroup& group, const Variable& parameter) {
  const Tensor value = parameter.value();
  return group.muon != MuonRule::sgd && (value.ndim() == 2 || value.ndim() == 4) &&
         value.numel() > 0;
}

Tensor frobenius_norm(const Tensor& x) {
  return sqrt(internal::sum_of_squares(x));
}

/// Moves the singular values towards 1, and keeps the singular vectors.
Tensor newton_schulz(const Tensor& matrix) {
  // The transpose gives the same result, by way of a smaller Gram matrix.
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = (is_tall ? matrix.transpose(0, 1) : matrix) / (frobenius_norm(matrix) + 1e-7);
  for (int round = 0; round < 3; ++round) {
    const Tensor gram = matmul(x, x.transpose(0, 1));
    x = 3.4445 * x + matmul(-4.7750 * gram + 2.0315 * matmul(gram, gram), x);
  }
  return is_tall ? x.transpose(0, 1) : x;
}

void orthogonalize(const Tensor& update) {
  // The order of the columns does not matter, so a filter's are taken as they lie in memory.
  Tensor rows = update.ndim() == 4 ? update.permute({0, 2, 3, 1}) : update;
  rows.copy_from(newton_schulz(rows.flatten(1)).reshape(rows.shape()));
}

void rescale(Tensor weight, const Tensor& skip) {
  const Tensor norm = frobenius_norm(weight);
  const Tensor one = Tensor::ones({}, {.device = weight.device()});
  const Tensor factor = where(equal(norm, 0), one, std::sqrt(weight.size(0)) / norm);
  weight *= skip.defined() ? where(skip, one, factor) : factor;
}

/// Replaces each gradient by the direction in which SGD would step, and advances the momentum.
void apply_momentum(std::vector<ParameterUpdate>& matrices, const internal::SgdRule& rule,
                    const Tensor& skip) {
  // A step from zero at a rate of -1 ends on that direction.
  std::vector<ParameterUpdate> from_zero = matrices;
  for (ParameterUpdate& one : from_zero) one.value = Tensor::zeros_like(one.value);
  const Tensor rate = Tensor::full({}, -1, {.device = matrices.front().value.device()});
  internal::sgd_update(from_zero, {rule.momentum, 0, rule.nesterov}, {rate, skip});
  for (size_t i = 0; i < matrices.size(); ++i)
    matrices[i] = {matrices[i].value, from_zero[i].value};
}

}  // namespace

Muon::Muon(std::vector<Variable> parameters, const MuonOptions& options)
    : Muon(one_group(std::move(parameters)), options) {}

void Muon::check_options() const {
  require_not_negative("momentum", options_.momentum);
  require_not_negative("weight decay", options_.weight_decay);
}

bool Muon::needs_whole(size_t parameter) const {
  for (const ParameterGroup& group : parameter_groups()) {
    if (parameter < group.parameters.size())
      return is_orthogonalized(group, group.parameters[parameter]);
    parameter -= group.parameters.size();
  }
  return false;
}

void Muon::step_unless(const Tensor& skip) {
  size_t next = 0;
  for (size_t g = 0; g < parameter_groups().size(); ++g) {
    const ParameterGroup& group = parameter_groups()[g];
    const internal::SgdRule rule{group.momentum.value_or(options_.momentum),
                                 group.weight_decay.value_or(options_.weight_decay),
                                 options_.nesterov};
    std::vector<ParameterUpdate> matrices;
    std::vector<ParameterUpdate> others;
    for (const Variable& parameter : group.parameters) {
      const size_t i = next++;
      if (!parameter.grad().defined()) continue;
      (is_orthogonalized(group, parameter) ? matrices : others)
          .push_back({parameter.value(), parameter.grad(),
                      rule.momentum > 0 ? state(velocity_, i) : Tensor()});
    }
    const internal::StepControl control{lr_on_device(g), skip};
    internal::sgd_update(others, rule, control);
    if (matrices.empty()) continue;

    apply_momentum(matrices, rule, skip);
    for (const ParameterUpdate& matrix : matrices) {
      orthogonalize(matrix.grad);
      if (group.muon == MuonRule::rescale_and_orthogonalize) rescale(matrix.value, skip);
    }
    internal::sgd_update(matrices, {0, rule.weight_decay, false}, control);
  }
}

}  // namespace lockstep::nn
