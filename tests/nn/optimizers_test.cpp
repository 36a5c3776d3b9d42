#include "lockstep/nn/optimizers.h"

#include <cmath>
#include <functional>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/nn/schedule.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using ::testing::ElementsAre;
using testing::error_from;
using ::testing::FloatNear;
using ::testing::HasSubstr;

/// One element, and its optimiser state, in float64.
struct Element {
  double value = 0;
  double first = 0;
  double second = 0;
};

using Rule = std::function<void(Element&, double grad, int step)>;

Rule sgd_rule(const SgdOptions& options) {
  return [=](Element& element, double grad, int step) {
    grad += options.weight_decay * element.value;
    element.first = step == 1 ? grad : options.momentum * element.first + grad;
    element.value -=
        options.lr * (options.nesterov ? grad + options.momentum * element.first : element.first);
  };
}

Rule adam_rule(double lr, double coupled_decay, double decoupled_decay) {
  return [=](Element& element, double grad, int step) {
    grad += coupled_decay * element.value;
    element.value *= 1 - lr * decoupled_decay;
    element.first = 0.9 * element.first + 0.1 * grad;
    element.second = 0.999 * element.second + 0.001 * grad * grad;
    element.value -= lr * element.first / (1 - std::pow(0.9, step)) /
                     (std::sqrt(element.second / (1 - std::pow(0.999, step))) + 1e-8);
  };
}

template <typename Kind, typename Options>
void expect_to_follow(const Options& options, const Rule& rule) {
  Rng rng(1);
  for (const Shape& shape : {Shape{1, 1, 1, 1}, Shape{5, 3, 2, 3}, Shape{61, 67, 3, 3}}) {
    Variable parameter = Variable::parameter(randn(shape, rng, {.layout = Layout::channels_last}));
    std::vector<Element> expected;
    for (const float value : parameter.value().to_vector()) expected.push_back({value});
    Kind optimizer({parameter}, options);

    for (int step = 1; step <= 4; ++step) {
      parameter.set_grad(rand(shape, rng) + 1);
      optimizer.step();
      const std::vector<float> grads = parameter.grad().to_vector();
      for (size_t i = 0; i < grads.size(); ++i) rule(expected[i], grads[i], step);
    }
    const std::vector<float> actual = parameter.value().to_vector();
    for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i].value, 3e-6);
  }
}

TEST(Optimizers, SgdMatchesFloat64) {
  for (const SgdOptions& options :
       {SgdOptions{.lr = 0.1}, SgdOptions{.lr = 0.1, .weight_decay = 0.1},
        SgdOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01},
        SgdOptions{.lr = 0.1, .momentum = 0.5, .weight_decay = 0.01, .nesterov = true}}) {
    expect_to_follow<Sgd>(options, sgd_rule(options));
  }
}

TEST(Optimizers, AdamMatchesFloat64) {
  expect_to_follow<Adam>(AdamOptions{.lr = 0.01, .weight_decay = 0.1}, adam_rule(0.01, 0.1, 0));
}

TEST(Optimizers, AdamWMatchesFloat64) {
  expect_to_follow<AdamW>(AdamWOptions{.lr = 0.01, .weight_decay = 0.1}, adam_rule(0.01, 0, 0.1));
}

TEST(Optimizers, LeaveAParameterWithoutGradientAlone) {
  Variable parameter = Variable::parameter(Tensor::ones({1}));
  Sgd sgd({parameter}, {.lr = 0.5, .momentum = 0.9, .weight_decay = 1});
  parameter.set_grad(Tensor::zeros({1}));
  sgd.step();
  sgd.zero_grad();
  sgd.step();
  EXPECT_EQ(parameter.item(), 0.5F);
}

TEST(Optimizers, RefuseBadSettings) {
  const Variable parameter = Variable::parameter(Tensor::ones({1}));
  EXPECT_THAT(error_from([&] { Sgd({parameter}, {.lr = -1}); }), HasSubstr("learning rate"));
  EXPECT_THAT(error_from([&] { Sgd({parameter}, {.nesterov = true}); }), HasSubstr("momentum"));
  EXPECT_THAT(error_from([&] { Sgd({parameter, parameter}, {}); }), HasSubstr("listed twice"));
  EXPECT_THAT(error_from([&] { Adam({parameter}, {.beta2 = 1}); }), HasSubstr("beta"));
}

template <typename Kind, typename Options>
void expect_groups_to_act_as_separate_optimizers(const Options& options) {
  Rng rng(2);
  std::vector<Variable> grouped;
  std::vector<Variable> apart;
  for (const int64_t size : {3, 5, 2, 7}) {
    grouped.push_back(Variable::parameter(randn({size}, rng)));
    apart.push_back(Variable::parameter(grouped.back().value().clone()));
  }
  Kind together({{.parameters = {grouped[0], grouped[1]}, .weight_decay = 0},
                 {},
                 {.parameters = {grouped[2]}, .lr_scale = 0.3},
                 {.parameters = {grouped[3]}, .lr_scale = 0}},
                options);
  Options without_decay = options;
  without_decay.weight_decay = 0;
  Kind first({apart[0], apart[1]}, without_decay);
  Kind second({apart[2]}, options);

  for (const double lr : {0.1, 0.05, 0.2}) {
    for (size_t i = 0; i < grouped.size(); ++i) {
      grouped[i].set_grad(randn(grouped[i].shape(), rng));
      apart[i].set_grad(grouped[i].grad().clone());
    }
    together.set_lr(lr);
    first.set_lr(lr);
    second.set_lr(lr * 0.3);
    for (Kind* optimizer : {&together, &first, &second}) optimizer->step();
  }
  together.step_unless(Tensor::ones({}, {.dtype = DType::uint8}));

  for (size_t i = 0; i < grouped.size(); ++i) {
    EXPECT_TRUE(together.parameters().at(i).is_same(grouped[i]));
    EXPECT_EQ(grouped[i].value().to_vector(), apart[i].value().to_vector()) << i;
  }
  ASSERT_FALSE(second.state_dict().empty());
  for (const auto& [name, state] : second.state_dict()) {
    EXPECT_EQ(together.state_dict().at("2" + name.substr(1)).to_vector(), state.to_vector());
  }
}

TEST(ParameterGroups, ActAsSeparateOptimizers) {
  expect_groups_to_act_as_separate_optimizers<Sgd>(
      SgdOptions{.momentum = 0.9, .weight_decay = 0.1});
  expect_groups_to_act_as_separate_optimizers<Adam>(AdamOptions{.weight_decay = 0.1});
  expect_groups_to_act_as_separate_optimizers<AdamW>(AdamWOptions{.weight_decay = 0.1});
}

TEST(ParameterGroups, KeepTheirLearningRatesAtFixedAddresses) {
  struct Exposed : Sgd {
    using Sgd::lr_on_device;
    using Sgd::Sgd;
  };
  Exposed sgd({{.parameters = {Variable::parameter(Tensor::ones({1}))}, .lr_scale = 0.5}},
              {.lr = 1});
  const Tensor plain = sgd.lr_on_device();
  const Tensor scaled = sgd.lr_on_device(0);
  sgd.set_lr(4);
  EXPECT_EQ(plain.item(), 4);
  EXPECT_EQ(scaled.item(), 2);
  EXPECT_TRUE(sgd.lr_on_device(0).shares_storage_with(scaled));
}

TEST(ParameterGroups, MayAdjustTheRateAndReplaceTheMomentum) {
  std::vector<Variable> all = {Variable::parameter(Tensor::zeros({1})),
                               Variable::parameter(Tensor::zeros({1}))};
  const std::vector<ParameterGroup> groups = {{.parameters = {all[0]},
                                               .lr_scale = 2,
                                               .momentum = 0.5,
                                               .adjust_lr = [](double lr) { return lr - 1; }},
                                              {.parameters = {all[1]}, .lr_scale = 2}};
  Sgd sgd(groups, {.lr = 4});
  for (Variable& parameter : all) parameter.set_grad(Tensor::ones({1}));
  sgd.step();
  sgd.set_lr(2);
  sgd.step();
  EXPECT_EQ(all[0].value().item(), -6 - 2 * 1.5);
  EXPECT_EQ(all[1].value().item(), -8 - 4);
  EXPECT_REFUSED(Adam{groups}, "a momentum, which Adam does not take");
}

TEST(ParameterGroups, LeaveBracedListsOfParametersUnambiguous) {
  const Variable a = Variable::parameter(Tensor::ones({1}));
  const Variable b = Variable::parameter(Tensor::ones({1}));
  const std::vector<Variable> both{a, b};
  EXPECT_EQ(Sgd({a, b}).parameter_groups().size(), 1);
  EXPECT_EQ(Adam({{a}, {b}}, {}).parameter_groups().size(), 1);
  EXPECT_EQ(AdamW({both.begin(), both.end()}, {}).parameters().size(), 2);
  EXPECT_REFUSED(Sgd({}, {}), "no parameters");
  EXPECT_REFUSED(Adam({}, {}), "no parameters");
  EXPECT_REFUSED(AdamW({}, {}), "no parameters");
}

TEST(ParameterGroups, RefuseBadSettings) {
  const Variable a = Variable::parameter(Tensor::ones({1}));
  const auto error = [](const std::vector<ParameterGroup>& groups) {
    return error_from([&] { Sgd(groups, {}); });
  };
  EXPECT_THAT(error({{.parameters = {a}}, {}, {.parameters = {a}}}),
              HasSubstr("parameter 0 is in both group 0 and group 2"));
  EXPECT_THAT(error({{.parameters = {a}, .lr_scale = -1}}), HasSubstr("lr_scale of group 0"));
  EXPECT_THAT(error({{.parameters = {a}, .weight_decay = -1}}), HasSubstr("decay of group 0"));
  EXPECT_THAT(error({ParameterGroup{}}), HasSubstr("no parameters"));
}

TEST(ClipGradNorm, ScalesAllGradientsTogetherAndOnlyDown) {
  Variable a = Variable::parameter(Tensor::zeros({2}));
  Variable b = Variable::parameter(Tensor::zeros({1}));
  const Variable unused = Variable::parameter(Tensor::zeros({1}));
  a.set_grad(Tensor::from<float>({3, 4}));
  b.set_grad(Tensor::from<float>({12}));

  EXPECT_EQ(clip_grad_norm({a, b, unused}, 20).item(), 13);
  EXPECT_THAT(a.grad().to_vector(), ElementsAre(3, 4));
  EXPECT_EQ(clip_grad_norm({a, b, unused}, 6.5).item(), 13);
  EXPECT_THAT(a.grad().to_vector(), ElementsAre(FloatNear(1.5, 1e-6), FloatNear(2, 1e-6)));
  EXPECT_NEAR(b.grad().item(), 6, 1e-5);
}

TEST(Schedules, FollowTheirFormulas) {
  const Schedule drops = multi_step_schedule(8, {5, 2, 5}, 0.5);
  EXPECT_THAT((std::vector{drops(1), drops(2), drops(4), drops(5)}), ElementsAre(8, 4, 4, 1));
  const Schedule line = linear_schedule(8, 4);
  EXPECT_THAT((std::vector{line(0), line(3), line(4), line(5)}), ElementsAre(8, 2, 0, 0));

  EXPECT_EQ(constant_schedule(0.3)(1000), 0.3);

  const Schedule step = step_schedule(1, 30);
  EXPECT_DOUBLE_EQ(step(29), 1);
  EXPECT_DOUBLE_EQ(step(30), 0.1);
  EXPECT_DOUBLE_EQ(step(65), 0.01);

  const Schedule cosine = cosine_schedule(2, 12);
  EXPECT_DOUBLE_EQ(cosine(0), 2);
  EXPECT_DOUBLE_EQ(cosine(4), 1.5);
  EXPECT_DOUBLE_EQ(cosine(13), 0);

  const Schedule warm = with_warmup(cosine, 4);
  EXPECT_DOUBLE_EQ(warm(0), 0.5);
  EXPECT_DOUBLE_EQ(warm(3), cosine(3));
  EXPECT_DOUBLE_EQ(with_warmup(cosine, 0)(0), 2);
}

}  // namespace
}  // namespace lockstep::nn
