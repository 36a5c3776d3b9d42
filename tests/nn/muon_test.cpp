#include "lockstep/nn/muon.h"

#include <cmath>
#include <numeric>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using Doubles = std::vector<double>;

Doubles doubles_of(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_vector();
  return {values.begin(), values.end()};
}

double norm_of(const Doubles& x) {
  return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
}

/// X times its transpose, times `y`. Both have `rows` rows.
Doubles gram_times(const Doubles& x, const Doubles& y, size_t rows) {
  const size_t columns = x.size() / rows;
  Doubles result(x.size());
  for (size_t i = 0; i < rows; ++i) {
    for (size_t j = 0; j < rows; ++j) {
      const double dot =
          std::inner_product(&x[i * columns], &x[i * columns] + columns, &x[j * columns], 0.0);
      for (size_t k = 0; k < columns; ++k) result[i * columns + k] += dot * y[j * columns + k];
    }
  }
  return result;
}

/// One matrix under Muon, in float64.
struct MuonMatrix {
  void step(const Doubles& grad, const MuonOptions& options, bool rescales) {
    Doubles x(grad.size());
    for (size_t i = 0; i < x.size(); ++i) {
      velocity[i] = options.momentum * velocity[i] + grad[i];
      x[i] = options.nesterov ? grad[i] + options.momentum * velocity[i] : velocity[i];
    }
    for (const double norm = norm_of(x); double& element : x) element /= norm + 1e-7;
    for (int round = 0; round < 3; ++round) {
      const Doubles once = gram_times(x, x, rows);
      const Doubles twice = gram_times(x, once, rows);
      for (size_t i = 0; i < x.size(); ++i)
        x[i] = 3.4445 * x[i] - 4.7750 * once[i] + 2.0315 * twice[i];
    }
    const double scale = rescales ? std::sqrt(rows) / norm_of(value) : 1;
    for (size_t i = 0; i < x.size(); ++i)
      value[i] = value[i] * scale * (1 - options.lr * options.weight_decay) - options.lr * x[i];
  }

  size_t rows;
  Doubles value;
  Doubles velocity = Doubles(value.size());
};

TEST(Muon, MatchesFloat64) {
  Rng rng(1);
  const auto images = [&](Layout layout) { return randn({5, 3, 2, 3}, rng, {.layout = layout}); };
  for (const MuonOptions& options : {MuonOptions{0.1, 0.6}, {0.1, 0.9, 0.2, false}, {0.1, 0}}) {
    for (const MuonRule rule : {MuonRule::orthogonalize, MuonRule::rescale_and_orthogonalize}) {
      for (const Tensor& start : {randn({4, 9}, rng), randn({17, 3}, rng), randn({1, 1}, rng),
                                  randn({3, 7}, rng).transpose(0, 1), images(Layout::channels_last),
                                  images(Layout::row_major)}) {
        Variable parameter = Variable::parameter(start);
        MuonMatrix expected{static_cast<size_t>(start.size(0)), doubles_of(start)};
        Muon muon({ParameterGroup{.parameters = {parameter}, .muon = rule}}, options);
        for (int step = 0; step < 3; ++step) {
          parameter.set_grad(randn(start.shape(), rng));
          muon.step();
          expected.step(doubles_of(parameter.grad()), options, rule != MuonRule::orthogonalize);
        }
        EXPECT_THAT(doubles_of(parameter.value()),
                    ::testing::Pointwise(::testing::DoubleNear(1e-5), expected.value));
      }
    }
  }
}

TEST(Muon, IsSgdForAllThatItDoesNotOrthogonalize) {
  const auto after_steps = [](const auto& make) {
    Rng rng(2);
    std::vector<Variable> all;
    for (const Shape& shape : {Shape{5}, Shape{1, 3, 4}, Shape{4, 3}})
      all.push_back(Variable::parameter(randn(shape, rng)));
    auto optimizer = make(std::vector<ParameterGroup>{
        {{all[0], all[1]}},
        {.parameters = {all[2]}, .lr_scale = 3, .momentum = 0.5, .muon = MuonRule::sgd}});
    for (int step = 0; step < 3; ++step) {
      for (Variable& parameter : all) parameter.set_grad(randn(parameter.shape(), rng));
      optimizer.step();
    }
    return cat({all[0].value(), all[1].value().flatten(), all[2].value().flatten()}).to_vector();
  };
  EXPECT_EQ(after_steps([](const auto& groups) { return Muon(groups, {0.1, 0.9, 0.01, true}); }),
            after_steps([](const auto& groups) { return Sgd(groups, {0.1, 0.9, 0.01, true}); }));
}

TEST(Muon, ASkippedStepChangesNothingAndZerosStayFinite) {
  Variable parameter = Variable::parameter(Tensor::full({2, 3}, 5));
  Variable zeros = Variable::parameter(Tensor::zeros({2, 3}));
  Muon muon({ParameterGroup{.parameters = {parameter, zeros},
                            .muon = MuonRule::rescale_and_orthogonalize}});
  parameter.set_grad(Tensor::full({2, 3}, INFINITY));
  muon.step_unless(Tensor::ones({}, {DType::uint8}));
  EXPECT_THAT(parameter.value().to_vector(), ::testing::Each(5));
  EXPECT_THAT(muon.state_dict().at("0.momentum_buffer").to_vector(), ::testing::Each(0));

  parameter.zero_grad();
  zeros.set_grad(Tensor::zeros({2, 3}));
  muon.step();
  EXPECT_THAT(zeros.value().to_vector(), ::testing::Each(0));
}

TEST(Muon, RefusesBadSettings) {
  const Variable parameter = Variable::parameter(Tensor::ones({2, 2}));
  EXPECT_REFUSED(Muon({parameter}, {.momentum = -1}), "momentum must be 0 or more");
  EXPECT_REFUSED(Muon({parameter}, {.weight_decay = NAN}), "weight decay must be 0 or more");
}

}  // namespace
}  // namespace lockstep::nn
