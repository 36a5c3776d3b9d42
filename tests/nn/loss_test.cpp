#include "lockstep/nn/loss.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/tensor/random.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using ::testing::ElementsAre;
using testing::error_from;
using ::testing::FloatEq;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

double reference_loss(const std::vector<double>& logits, int64_t label, double smoothing) {
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  double loss = -(1 - smoothing) * std::log(std::exp(logits[label]) / total);
  for (const double logit : logits) {
    loss -= smoothing / static_cast<double>(logits.size()) * std::log(std::exp(logit) / total);
  }
  return loss;
}

double reference_slope(std::vector<double> logits, int64_t at, int64_t label, double smoothing) {
  constexpr double step = 1e-5;
  logits[at] += step;
  const double above = reference_loss(logits, label, smoothing);
  logits[at] -= 2 * step;
  return (above - reference_loss(logits, label, smoothing)) / (2 * step);
}

TEST(CrossEntropy, MatchesFloat64WithItsGradient) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Rng rng(seed);
    const int64_t rows = 1 + rng.below(9);
    const int64_t classes = 1 + rng.below(20);
    const double smoothing = seed % 3 == 0 ? 0 : rng.uniform();
    std::vector<int64_t> labels(rows);
    for (int64_t& label : labels) label = rng.below(classes);
    const Variable logits = Variable::parameter(randn({classes, rows}, rng).transpose(0, 1) * 4);

    const Variable loss =
        cross_entropy(logits, Tensor::from(labels), {.label_smoothing = smoothing});
    loss.backward();

    double expected = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const std::vector<float> values = logits.value().select(0, row).to_vector();
      const std::vector<double> wide(values.begin(), values.end());
      expected += reference_loss(wide, labels[row], smoothing) / static_cast<double>(rows);
      for (int64_t c = 0; c < classes; ++c) {
        EXPECT_NEAR(logits.grad().select(0, row).select(0, c).item(),
                    reference_slope(wide, c, labels[row], smoothing) / static_cast<double>(rows),
                    1e-6);
      }
    }
    EXPECT_NEAR(loss.item(), expected, 1e-5);
  }
}

TEST(CrossEntropy, ReducesAsAsked) {
  const Tensor logits = Tensor::zeros({3, 4});
  const Tensor labels = Tensor::arange(3);
  EXPECT_FLOAT_EQ(cross_entropy(logits, labels).item(), std::log(4.0F));
  EXPECT_FLOAT_EQ(cross_entropy(logits, labels, {.reduction = Reduction::sum}).item(),
                  3 * std::log(4.0F));
  EXPECT_EQ(cross_entropy(logits, labels, {.reduction = Reduction::none}).shape(), Shape{3});
}

TEST(CrossEntropy, SurvivesHugeAndMaskedLogits) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Tensor logits = Tensor::from<float>({1e4F, 1e4F - 1, -infinity}, {1, 3});
  EXPECT_NEAR(cross_entropy(logits, Tensor::arange(1)).item(), std::log(1 + std::exp(-1.0)), 1e-6);
}

TEST(CrossEntropy, NamesWhatIsWrong) {
  const Tensor logits = Tensor::zeros({2, 3});
  EXPECT_THAT(error_from([&] { cross_entropy(logits, Tensor::from<int64_t>({0, 3})); }),
              HasSubstr("sample 1 has the label 3, but there are 3 classes"));
  EXPECT_THAT(error_from([&] { cross_entropy(logits, Tensor::arange(3)); }),
              HasSubstr("got [2, 3] and [3]"));
  EXPECT_THAT(error_from([&] { cross_entropy(logits, Tensor::zeros({2})); }),
              HasSubstr("expected integer labels"));
}

/// Has 4 samples and 3 classes. The expected figures are PyTorch's.
void expect_cross_entropy(const Tensor& labels, const Tensor& weight, CrossEntropyOptions options,
                          const std::vector<float>& losses, double average,
                          const std::vector<float>& first_column_of_gradient) {
  const Variable logits =
      Variable::parameter(Tensor::from<float>({1, 2, 3, 0.5, -1, 0, 2, 2, -2, 0, 4, 1}, {4, 3}));
  const Variable loss = cross_entropy(logits, labels, weight, options);
  loss.backward();
  EXPECT_NEAR(loss.item(), average, 1e-5);
  EXPECT_THAT(logits.grad().select(1, 0).to_vector(),
              Pointwise(FloatNear(1e-5), first_column_of_gradient));
  options.reduction = Reduction::none;
  EXPECT_THAT(cross_entropy(logits, labels, weight, options).value().to_vector(),
              Pointwise(FloatNear(1e-5), losses));
  options.reduction = Reduction::sum;
  EXPECT_NEAR(cross_entropy(logits, labels, weight, options).item(),
              sum(Tensor::from(losses)).item(), 1e-4);
}

TEST(CrossEntropy, TakesClassWeightsAndAnIgnoredIndex) {
  const Tensor weight = Tensor::from<float>({0.5, 2, 3});
  const Tensor labels = Tensor::from<int32_t>({2, 0, 1, 0});
  const Tensor padded = Tensor::from<int64_t>({2, -100, 1, 0});
  expect_cross_entropy(labels, weight, {}, {1.222818, 0.302065, 1.404527, 2.032942}, 0.827059,
                       {0.045015, -0.037788, 0.165154, -0.081904});
  expect_cross_entropy(labels, weight, {.label_smoothing = 0.2, .ignore_index = 0},
                       {1.327710, 0, 2.181118, 0}, 0.701766, {0.043150, 0, 0.188215, 0});
  expect_cross_entropy(padded, {}, {.label_smoothing = 0.2, .ignore_index = -100},
                       {0.607606, 0, 0.968930, 3.732551}, 1.769696,
                       {0.007788, 0, 0.142932, -0.283173});
  expect_cross_entropy(padded, weight, {.label_smoothing = 0.2, .ignore_index = -100},
                       {1.327710, 0, 2.181118, 2.383844}, 1.071395,
                       {0.039228, 0, 0.171105, -0.076398});
}

TEST(CrossEntropy, TakesSoftTargets) {
  const Tensor weight = Tensor::from<float>({0.5, 2, 3});
  const Tensor targets =
      Tensor::from<float>({0, 0, 1, 0.5, 0.5, 0, 0.2, 0.3, 0.5, 1, 1, 0}, {4, 3});
  expect_cross_entropy(targets, {}, {}, {0.407606, 1.354131, 2.702263, 4.131768}, 2.148942,
                       {0.022508, 0.011637, 0.073866, -0.241426});
  expect_cross_entropy(targets, weight, {.label_smoothing = 0.2},
                       {1.327710, 2.325645, 7.093480, 2.489259}, 3.309023,
                       {0.053938, 0.128404, 0.235088, -0.098188});
}

TEST(CrossEntropy, AnIgnoredSampleAddsNothingWhateverItsLoss) {
  const Variable logits = Variable::parameter(
      Tensor::from<float>({-std::numeric_limits<float>::infinity(), 0, 0, 0}, {2, 2}));
  const Tensor labels = Tensor::from<uint8_t>({255, 1});
  EXPECT_FLOAT_EQ(cross_entropy(logits, labels, {.ignore_index = 255}).item(), std::log(2.0F));

  const Variable of_none = cross_entropy(logits, labels * 0, {.ignore_index = 0});
  of_none.backward();
  EXPECT_TRUE(std::isnan(of_none.item()));
  EXPECT_THAT(logits.grad().to_vector(), ElementsAre(0, 0, 0, 0));
}

TEST(CrossEntropy, RefusesOptionsThatDoNotFit) {
  const Tensor logits = Tensor::zeros({2, 3});
  const Tensor labels = Tensor::from<int64_t>({0, -100});
  constexpr CrossEntropyOptions smoothed{0.1, Reduction::none};
  EXPECT_REFUSED(cross_entropy(logits, labels, smoothed), "has the label -100");
  EXPECT_REFUSED(cross_entropy(logits, labels, {.ignore_index = -1}), "has the label -100");
  EXPECT_REFUSED(cross_entropy(logits, labels, Tensor::ones({2}), {}), "each of 3 classes", "[2]");
  EXPECT_REFUSED(cross_entropy(logits, logits, {.ignore_index = 0}), "no index to ignore");
  EXPECT_REFUSED(cross_entropy(logits, logits, {.label_smoothing = 2}), "from 0 to 1, but is 2");
  EXPECT_REFUSED(cross_entropy(logits, Tensor::zeros({2, 1})), "soft targets [2, 3]", "[2, 1]");
}

using ElementLoss = Variable (*)(const Variable&, const Variable&, const LossOptions&);
constexpr LossOptions unreduced{.reduction = Reduction::none};

double reference_bce(double p, double target) {
  return -(target * std::log(p) + (1 - target) * std::log(1 - p));
}

void expect_to_match(ElementLoss loss, double (*reference)(double, double), double low,
                     double high) {
  constexpr double step = 1e-6;
  Rng rng(3);
  for (const Shape& shape : {Shape{}, Shape{7}, Shape{2, 3, 1, 5}}) {
    const Variable input = Variable::parameter(rand(shape, rng) * (high - low) + low);
    const Variable target = Variable::parameter(rand(shape, rng));
    const Tensor upstream = randn(shape, rng);
    const Variable losses = loss(input, target, unreduced);
    ASSERT_EQ(losses.shape(), shape);
    losses.backward({.gradient = upstream});

    double total = 0;
    for (int64_t i = 0; i < shape.numel(); ++i) {
      const auto at = [i](const Tensor& tensor) -> double { return tensor.to_vector()[i]; };
      const double x = at(input.value());
      const double t = at(target.value());
      const double scale = at(upstream) / (2 * step);
      EXPECT_NEAR(at(losses.value()), reference(x, t), 3e-6);
      EXPECT_NEAR(at(input.grad()), scale * (reference(x + step, t) - reference(x - step, t)),
                  1e-5);
      EXPECT_NEAR(at(target.grad()), scale * (reference(x, t + step) - reference(x, t - step)),
                  1e-5);
      total += reference(x, t);
    }
    EXPECT_NEAR(loss(input, target, {.reduction = Reduction::sum}).item(), total, 5e-5);
    EXPECT_NEAR(loss(input, target, {}).item(), total / static_cast<double>(shape.numel()), 3e-6);
  }
}

TEST(MseLoss, MatchesFloat64WithItsGradients) {
  expect_to_match(mse_loss, [](double x, double t) { return (x - t) * (x - t); }, -2, 2);
}

TEST(BinaryCrossEntropy, MatchesFloat64WithItsGradients) {
  expect_to_match(binary_cross_entropy, reference_bce, 0.02, 0.98);
}

TEST(BinaryCrossEntropy, ClampsItsLogsAndItsGradient) {
  const Variable p = Variable::parameter(Tensor::from<float>({0, 1, 0, 1, 1e-10F}));
  const Tensor target = Tensor::from<float>({0, 1, 1, 0, 0});
  const Variable losses = binary_cross_entropy(p, target, unreduced);
  sum(losses).backward();
  EXPECT_THAT(losses.value().to_vector(), ElementsAre(0, 0, 100, 100, FloatEq(1e-10F)));
  EXPECT_THAT(p.grad().to_vector(), ElementsAre(0, 0, FloatEq(-1e12F), FloatEq(1e12F), 1));
}

TEST(BinaryCrossEntropy, RefusesWhatIsNoProbabilityButPassesNanOn) {
  const Tensor half = Tensor::full({2}, 0.5);
  EXPECT_REFUSED(binary_cross_entropy(half * 3, half), "input must be from 0 to 1", "1.5");
  EXPECT_REFUSED(binary_cross_entropy(half, -half), "target must be from 0 to 1", "-0.5");
  EXPECT_TRUE(std::isnan(binary_cross_entropy(log(-half), half).item()));
}

TEST(BinaryCrossEntropyWithLogits, MatchesFloat64WithItsGradients) {
  expect_to_match(
      binary_cross_entropy_with_logits,
      [](double x, double t) { return reference_bce(1 / (1 + std::exp(-x)), t); }, -6, 6);
}

TEST(BinaryCrossEntropyWithLogits, IsRightAtZeroAndAtExtremes) {
  const Variable x =
      Variable::parameter(Tensor::from<float>({0, 0, 3e38F, 3e38F, -3e38F, -3e38F, -30}));
  const Tensor target = Tensor::from<float>({0, 1, 0, 1, 0, 1, 0});
  const Variable losses = binary_cross_entropy_with_logits(x, target, unreduced);
  sum(losses).backward();
  const auto log_two = FloatEq(std::numbers::ln2_v<float>);
  const auto tiny = FloatEq(std::exp(-30.0F));
  EXPECT_THAT(losses.value().to_vector(), ElementsAre(log_two, log_two, 3e38F, 0, 0, 3e38F, tiny));
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(0.5, -0.5, 1, 0, 0, -1, tiny));
}

TEST(ElementLosses, AreFloat32AndKeepTheInputsLayout) {
  Rng rng;
  const Tensor values = rand({2, 3, 2, 2}, rng, {.layout = Layout::channels_last});
  const Tensor mask = less(rand(values.shape(), rng), 0.5);
  for (const ElementLoss loss :
       {mse_loss, binary_cross_entropy, binary_cross_entropy_with_logits}) {
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      const Variable input = Variable::parameter(values.to(dtype));
      const Tensor expected =
          loss(input.to(DType::float32), mask.to(DType::float32), unreduced).value();
      const Autocast scope(dtype);
      const Variable losses = loss(input, mask, unreduced);
      EXPECT_EQ(losses.value().dtype(), DType::float32);
      EXPECT_EQ(losses.value().to_vector(), expected.to_vector());
      EXPECT_TRUE(losses.value().is_contiguous(Layout::channels_last));
      sum(losses).backward();
      EXPECT_EQ(input.grad().dtype(), dtype);
    }
  }
}

TEST(ElementLosses, NameWhatIsWrong) {
  for (const ElementLoss loss :
       {mse_loss, binary_cross_entropy, binary_cross_entropy_with_logits}) {
    EXPECT_REFUSED(loss(Tensor::zeros({2, 1}), Tensor::zeros({2}), {}), "got [2, 1] and [2]");
    EXPECT_REFUSED(loss(Tensor::arange(2), Tensor::zeros({2}), {}), "floating-point input");
    EXPECT_REFUSED(loss(Tensor::zeros({2}), Variable(), {}), "undefined");
  }
}

}  // namespace
}  // namespace lockstep::nn
