#include "lockstep/dist/zero_redundancy_optimizer.h"

#include <gtest/gtest.h>

#include "lockstep/nn/muon.h"
#include "lockstep/tensor/ops.h"

#include "dist/given_gradients.h"
#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using testing::bytes_in;
using testing::GivenGradients;
using testing::noise_of_step;
using testing::on_ranks;
using Groups = std::vector<nn::ParameterGroup>;
using Factory = ZeroRedundancyOptimizer::Factory;

std::unique_ptr<nn::Optimizer> make_adamw(const Groups& groups) {
  return std::make_unique<nn::AdamW>(groups, nn::AdamWOptions{.lr = 0.1});
}

std::unique_ptr<nn::Optimizer> make_muon(const Groups& groups) {
  return std::make_unique<nn::Muon>(groups, nn::MuonOptions{.weight_decay = 0.1});
}

/// Reads lr() on the host, and leaves skipping to the base class.
class SignSgd final : public nn::Optimizer {
 public:
  explicit SignSgd(const Groups& groups) : Optimizer(groups, 0.5) {}

  void step() override {
    for (size_t i = 0; i < parameters().size(); ++i) {
      const Variable& parameter = parameters()[i];
      if (parameter.grad().defined())
        parameter.value() -= lr() * sign(state(total_, i) += parameter.grad());
    }
  }

 private:
  size_t total_ = add_state("total");
};

/// Has two groups, a parameter that is frozen at first, and one that is never used.
struct Updating {
  /// Without a group, it is not sharded.
  Updating(const Factory& make, ProcessGroup* group) {
    std::vector<Variable> all = model.parameters();
    all[2].set_requires_grad(false);
    const Groups groups = {{{all[4], all[0]}, 0.5, 0}, {}, {{all[1], all[2], all[3], all[5]}}};
    optimizer = make(groups);
    if (group != nullptr)
      optimizer = std::make_unique<ZeroRedundancyOptimizer>(groups, *group, make);
  }

  void steps(int first, int end) const {
    for (int step = first; step < end; ++step) {
      optimizer->zero_grad();
      for (nn::NamedVariable& named : model.named_parameters()) {
        if (step >= 3) named.variable.set_requires_grad(true);
        const bool is_used = named.name != "unused" && (named.name != "linear" || step != 1);
        if (is_used && named.variable.requires_grad())
          named.variable.set_grad(noise_of_step(step)(named, 0));
      }
      if (step > 0) optimizer->set_lr(0.1 / step);
      step % 2 == 1 ? optimizer->step()
                    : optimizer->step_unless(Tensor::full({}, step == 2, {DType::uint8}));
    }
  }

  std::string bytes() const {
    return bytes_in(model.state_dict()) + bytes_in(optimizer->state_dict());
  }

  GivenGradients model{{{"bias", {7}},
                        {"conv", {6, 5, 3, 3}},
                        {"frozen", {9, 10}},
                        {"linear", {11, 13}},
                        {"scalar", {}},
                        {"unused", {21}}}};
  std::unique_ptr<nn::Optimizer> optimizer;
};

TEST(ZeroRedundancyOptimizer, HasThePlainOnesBitsAndStateOnAnyWorldSize) {
  const std::vector<Factory> factories = {
      make_adamw, make_muon, [](const Groups& groups) { return std::make_unique<SignSgd>(groups); },
      [](const Groups& groups) {
        return std::make_unique<nn::Sgd>(groups, nn::SgdOptions{0.1, 0.9, 0.01, true});
      }};
  for (const int ranks : {1, 2, 5}) {
    on_ranks(ranks, [&](ProcessGroup& group) {
      for (const Factory& make : factories) {
        const Updating plain(make, nullptr);
        const Updating sharded(make, &group);
        plain.steps(0, 3);
        sharded.steps(0, 3);
        EXPECT_TRUE(sharded.bytes() == plain.bytes());

        Updating resumed(make, &group);
        resumed.model.load_state_dict(plain.model.state_dict());
        resumed.optimizer->load_state_dict(
            decode_safetensors(bytes_in(plain.optimizer->state_dict())).tensors);
        plain.steps(3, 6);
        resumed.steps(3, 6);
        EXPECT_TRUE(resumed.bytes() == plain.bytes());
      }
    });
  }
}

size_t size_in_bytes(const StateDict& state) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : state) bytes += tensor.nbytes();
  return bytes;
}

TEST(ZeroRedundancyOptimizer, KeepsAQuarterOfAdamWsStateOnEachOfFourRanks) {
  on_ranks(4, [](ProcessGroup& group) {
    const GivenGradients model({{"frozen", {200, 200}}, {"large", {301, 299}}, {"small", {50}}});
    model.parameters().front().set_requires_grad(false);
    ZeroRedundancyOptimizer adamw({{model.parameters()}}, group, make_adamw);
    for (Variable& parameter : model.parameters()) {
      if (parameter.requires_grad()) parameter.set_grad(parameter.value() + 1);
    }
    adamw.step();
    const size_t whole = size_in_bytes(adamw.state_dict());
    EXPECT_GE(whole, 2 * sizeof(float) * 301 * 299);
    EXPECT_NEAR(size_in_bytes(adamw.local_optimizer().state_dict()), whole / 4.0, 1e-3 * whole);
  });
}

TEST(ZeroRedundancyOptimizer, GivesEachRankWholeMatricesOfMuonAndEvensThemOut) {
  on_ranks(2, [](ProcessGroup& group) {
    const GivenGradients model({{"a", {8, 5}}, {"b", {8, 15}}, {"bias", {16}}, {"c", {8, 10}}});
    ZeroRedundancyOptimizer muon({{model.parameters()}}, group, make_muon);
    for (Variable& parameter : model.parameters()) parameter.set_grad(parameter.value() + 1);
    muon.step();
    const StateDict own = muon.local_optimizer().state_dict();
    EXPECT_EQ(size_in_bytes(own), size_in_bytes(muon.state_dict()) / 2);
    EXPECT_EQ(own.at("1.momentum_buffer").shape(), group.rank() == 0 ? Shape({8, 15}) : Shape{0});
  });
}

TEST(ZeroRedundancyOptimizer, GathersALargeModelInSeveralRounds) {
  on_ranks(2, [](ProcessGroup& group) {
    const GivenGradients model({{"first", {2'200'001}}, {"second", {2'100'003}}});
    ZeroRedundancyOptimizer sgd({{model.parameters()}}, group, [](const auto& shard) {
      return std::make_unique<nn::Sgd>(shard, nn::SgdOptions{.lr = 1});
    });
    for (Variable& parameter : model.parameters())
      parameter.set_grad(Tensor::arange(parameter.size(0)).to(DType::float32));
    sgd.step();
    for (const Variable& parameter : model.parameters())
      EXPECT_EQ(max(abs(parameter.value() + parameter.grad())).item(), 0);
  });
}

TEST(ZeroRedundancyOptimizer, RefusesWhatDoesNotFit) {
  on_ranks(2, [](ProcessGroup& group) {
    const GivenGradients model({{"weight", {3, 5}}});
    const Groups groups = {{model.parameters()}};
    EXPECT_REFUSED(ZeroRedundancyOptimizer(groups, group, {}), "the factory must make");
    EXPECT_REFUSED(
        ZeroRedundancyOptimizer(groups, group, [&](const auto&) { return make_adamw(groups); }),
        "the factory must make");
    ZeroRedundancyOptimizer adamw(groups, group, make_adamw);
    EXPECT_REFUSED(adamw.load_state_dict({{"0.exp_avg", Tensor::zeros({15})}}),
                   "0.exp_avg has the shape [15], but must have [3, 5]");
    EXPECT_REFUSED(adamw.load_state_dict({{"1.exp_avg", Tensor::zeros({3, 5})}}),
                   "it has no state 1.exp_avg");
  });
}

}  // namespace
}  // namespace lockstep::dist
