#include "lockstep/nn/loss.h"

#include <cmath>
#include <limits>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/tensor/random.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using testing::error_from;
using ::testing::HasSubstr;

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

}  // namespace
}  // namespace lockstep::nn
