#include "lockstep/dist/validation.h"

#include <cmath>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/dist/metrics.h"
#include "lockstep/nn/layers.h"

#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using testing::error_from;
using ::testing::HasSubstr;
using testing::on_ranks;

/// Sample i has the label i % 7, and goes to rank i % size.
ValidationResult score_one_by_one(nn::Module& model, const Tensor& inputs, ProcessGroup& group) {
  Validation validation(model, group);
  for (int64_t i = group.rank(); i < inputs.size(0); i += group.size()) {
    validation.score(inputs.slice(0, i, i + 1), Tensor::from<int64_t>({i % 7}), std::vector{i});
  }
  return validation.finish();
}

TEST(Validation, CountsTopOneAndTopFiveWithTiesAndNan) {
  Tensor logits = (7 - Tensor::arange(7)).to(DType::float32).expand({9, 7}).clone();
  logits.select(0, 1).fill(0);    // A tie: class 0 comes first, so the label 1 is second.
  logits.select(0, 7).fill(NAN);  // Its label, 0, gets no credit.
  on_ranks(2, [&](ProcessGroup& group) {
    nn::Sequential identity;
    const ValidationResult result = score_one_by_one(identity, logits, group);
    EXPECT_EQ(result.samples, 9);
    EXPECT_EQ(result.correct_top1, 1);
    EXPECT_EQ(result.correct_top5, 6);
    EXPECT_EQ(result.predictions[1].predicted, 0);
    EXPECT_NEAR(result.predictions[1].loss, std::log(7), 1e-6);
  });
}

TEST(Validation, UsesRankZerosStatisticsAndHasTheSameBitsOnAnyRanks) {
  Rng rng;
  const Tensor inputs = randn({5, 7}, rng);
  std::vector<double> losses;
  for (const int ranks : {1, 2, 3, 7}) {
    on_ranks(ranks, [&](ProcessGroup& group) {
      nn::BatchNorm2d model({.channels = 7});
      model(inputs * (group.rank() + 2));
      const ValidationResult result = score_one_by_one(model, inputs, group);
      EXPECT_EQ(result.samples, 5);
      EXPECT_TRUE(model.is_training());
      if (group.rank() == ranks - 1) losses.push_back(result.loss);
    });
    EXPECT_EQ(losses.back(), losses.front());
  }
}

TEST(Validation, PassesOverABatchWithNoSamples) {
  on_ranks(2, [](ProcessGroup& group) {
    nn::Sequential identity;
    Validation validation(identity, group);
    validation.score(Tensor::empty({0}), Tensor::arange(0), {});
    if (group.rank() == 1) {
      validation.score(Tensor::zeros({1, 2}), Tensor::arange(1), std::vector<int64_t>{4});
    }
    EXPECT_EQ(validation.finish().samples, 1);
  });
}

TEST(Validation, RefusesASampleThatWasScoredTwice) {
  on_ranks(2, [](ProcessGroup& group) {
    nn::Sequential identity;
    Validation validation(identity, group);
    validation.score(Tensor::zeros({1, 2}), Tensor::arange(1), std::vector<int64_t>{4});
    EXPECT_THAT(error_from([&] { validation.finish(); }), HasSubstr("sample 4 was scored twice"));
  });
}

TEST(RunningMean, WeighsBySamplesAndNotByBatchesOrRanks) {
  on_ranks(3, [](ProcessGroup& group) {
    RunningMean mean;
    for (int batch = 0; group.rank() == 0 && batch < 3000; ++batch) mean.add(Tensor::ones({}), 1);
    if (group.rank() == 1) mean.add(Tensor::full({}, 5), 1000);
    EXPECT_EQ(mean.reduce(group), 2);
    EXPECT_EQ(std::isnan(mean.local()), group.rank() == 2);
  });
}

}  // namespace
}  // namespace lockstep::dist
