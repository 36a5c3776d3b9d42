#include <cmath>

#include "lockstep/autograd/normalization.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

/// So large that central differences stay exact where a row has little variance.
constexpr double row_epsilon = 0.125;

/// Gives each run of `width` elements a mean of zero and a variance of nearly one.
Array standardized_runs(Array x, int64_t width) {
  for (int64_t start = 0; start < x.numel(); start += width) {
    const std::vector run(x.values.begin() + start, x.values.begin() + start + width);
    const double mean = reference::mean(run);
    double variance = 0;
    for (const double value : run)
      variance += std::pow(value - mean, 2) / static_cast<double>(width);
    for (int64_t i = 0; i < width; ++i) {
      x[start + i] = (run[i] - mean) / std::sqrt(variance + row_epsilon);
    }
  }
  return x;
}

Array times_plus(const Array& x, const Array& weight, const Array& bias) {
  return reference::apply(reference::apply(x, weight, std::multiplies()), bias, std::plus());
}

Operation layer_norm_over(const Sizes& last) {
  return {.on_variables = [last](Variables x) {
    x.resize(3);
    return layer_norm(x[0], to_shape(last), x[1], x[2], row_epsilon);
  }};
}

TEST(LayerNormOp, NormalizesTheLastDimensions) {
  for_each_trial(32, [](Trial& trial) {
    const Sizes sizes = trial.sizes(1);
    const Sizes last(sizes.begin() + trial.dim(static_cast<int>(sizes.size())), sizes.end());
    Arrays inputs{trial.uniform(sizes), trial.uniform(last), trial.uniform(last)};
    inputs.resize(trial.one_of({1, 2, 3, 3}));
    trial.check(layer_norm_over(last), inputs, [&](const Arrays& x) {
      return times_plus(standardized_runs(x[0], reference::product(last)),
                        x.size() > 1 ? x[1] : Array{{}, {1}}, x.size() > 2 ? x[2] : Array{{}, {0}});
    });
  });
}

TEST(LayerNormOp, AddsTheGradientsOfManyRows) {
  Trial trial(0);
  const Sizes sizes{device() == Device::cpu() ? 1001 : 70, 75};
  const Arrays inputs{trial.uniform(sizes), trial.uniform({75}), trial.uniform({75})};
  const Array upstream = trial.uniform(sizes);
  const Array normal = standardized_runs(inputs[0], 75);
  const Variable weight = Variable::parameter(upload(inputs[1]));
  const Variable bias = Variable::parameter(upload(inputs[2]));
  const Variable result = layer_norm(upload(inputs[0]), {75}, weight, bias, row_epsilon);
  result.backward({.gradient = upload(upstream)});

  const auto over_rows = [](const Array& x) {
    return reference::reduce(x, {0}, false, reference::sum);
  };
  EXPECT_TRUE(is_close(result.value(), times_plus(normal, inputs[1], inputs[2])));
  EXPECT_TRUE(
      is_close(weight.grad(), over_rows(reference::apply(normal, upstream, std::multiplies()))));
  EXPECT_TRUE(is_close(bias.grad(), over_rows(upstream)));
}

TEST(LayerNormOp, KeepsTheVarianceBesideALargeMean) {
  const Array x = Trial(0).uniform({2, 37}, 999, 1001);
  EXPECT_TRUE(is_close(layer_norm(upload(x), {37}, {}, {}, row_epsilon).value(),
                       standardized_runs(x, 37), 2e-4));
}

TEST(LayerNormOp, TakesAnEmptyBatch) {
  Trial trial(0);
  const Array empty = Array::zeros({0, 5});
  trial.check(layer_norm_over({5}), {empty, trial.uniform({5}), trial.uniform({5})},
              Outcome{empty, empty, {empty, Array::zeros({5}), Array::zeros({5})}});
}

TEST(GroupNormOp, NormalizesEachGroupOfEachSample) {
  for_each_trial(16, [](Trial& trial) {
    const int64_t groups = trial.between(1, 3);
    const int64_t channels = groups * trial.between(1, 2);
    Sizes sizes{trial.between(1, 2), channels, 3, 2};
    sizes.resize(trial.between(2, 4));
    const auto per_channel = [&](Array vector) {
      vector.sizes.resize(sizes.size() - 1, 1);
      return vector;
    };
    trial.check(
        {.on_variables =
             [&](const Variables& x) { return group_norm(x[0], groups, x[1], x[2], row_epsilon); }},
        {trial.uniform(sizes), trial.uniform({channels}), trial.uniform({channels})},
        [&](const Arrays& x) {
          return times_plus(standardized_runs(x[0], x[0].numel() / sizes[0] / groups),
                            per_channel(x[1]), per_channel(x[2]));
        });
  });
}

}  // namespace
}  // namespace lockstep::testing
