// The expected values are SciPy's.

#include "report/study/statistics.h"

#include <cmath>

#include <gmock/gmock.h>

namespace lockstep::train::report {
namespace {

TEST(Statistics, SumUpASample) {
  const Estimate estimate = estimate_from(std::array{91.0, unknown, 92.0, 94.5});
  EXPECT_EQ(estimate.count, 3);
  EXPECT_DOUBLE_EQ(estimate.mean, 92.5);
  EXPECT_NEAR(estimate.deviation, 1.8027756377319946, 1e-13);
  EXPECT_NEAR(estimate.mean + margin_of(estimate), 96.9783429475148, 1e-10);
}

TEST(Statistics, HaveStudentsQuantiles) {
  for (const auto& [count, t] : {std::pair(2, 12.706204736174694),
                                 {3, 4.302652729749462},
                                 {20, 2.0930240544083087},
                                 {500, 1.9647293909876886}}) {
    EXPECT_NEAR(margin_of({count, 0, std::sqrt(count)}), t, 1e-10) << count;
  }
}

TEST(Statistics, GiveWelchsPValue) {
  const auto expect_p = [](const Estimate& a, const Estimate& b, double p) {
    EXPECT_NEAR(p_value_of_difference(a, b) / p, 1, 1e-10) << p;
    EXPECT_EQ(p_value_of_difference(a, b), p_value_of_difference(b, a));
  };
  expect_p({2, 1, 1}, {2, 0, 3}, 0.7211537812889134);
  expect_p({20, 1, 1}, {20, 0.9, 2}, 0.8429291028355992);
  expect_p({20, 50, 0.1}, {20, 0, 3}, 5.995836700713104e-25);
  expect_p({3, 1, 0}, {4, 0, 1}, 0.13932596855884305);
  expect_p({500, 0.1, 1}, {400, 0, 1}, 0.1364058818974197);
  expect_p({3, 1, 1}, {3, 1, 2}, 1);
  EXPECT_EQ(p_value_of_difference({3, 1e99, 0}, {3, 0, 1e-150}), 0);
}

TEST(Statistics, ClaimNothingWithoutASpread) {
  const Estimate equal = estimate_from(std::array{0.1, 0.1, 0.1});
  const Estimate lone = estimate_from(std::array{0.2});
  EXPECT_EQ(equal.deviation, 0);
  for (const double figure :
       {estimate_from({}).mean, lone.deviation, margin_of(lone), margin_of(equal),
        p_value_of_difference(lone, {5, 1, 1}), p_value_of_difference(equal, {5, 1, 0})}) {
    EXPECT_TRUE(std::isnan(figure));
  }
}

}  // namespace
}  // namespace lockstep::train::report
