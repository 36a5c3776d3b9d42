#pragma once

#include <utility>
#include <vector>

#include "lockstep/nn/optimizers.h"

namespace lockstep::nn {

struct MuonOptions {
  double lr = 0.02;
  double momentum = 0.95;
  double weight_decay = 0;
  bool nesterov = true;
};

/// Keller Jordan's Muon: SGD with momentum, whose update of each matrix is made nearly orthogonal
/// by three Newton-Schulz steps. A filter, of four dimensions, counts as a matrix with a row for
/// each index of its first. Weight decay shrinks these directly, as AdamW's does.
///
/// All other parameters, and the groups with MuonRule::sgd, are updated as Sgd would.
class Muon : public Optimizer {
 public:
  explicit Muon(std::vector<Variable> parameters, const MuonOptions& options = {});
  template <typename = void>
  explicit Muon(std::vector<ParameterGroup> groups, const MuonOptions& options = {})
      : Optimizer(std::move(groups), options.lr), options_(options) {
    check_options();
  }
  void step() override { step_unless({}); }
  void step_unless(const Tensor& skip) override;
  bool needs_whole(size_t parameter) const override;

 private:
  void check_options() const;

  MuonOptions options_;
  size_t velocity_ = add_state("momentum_buffer");
};

}  // namespace lockstep::nn
