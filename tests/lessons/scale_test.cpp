#include <gmock/gmock.h>

#include "lessons/output.h"

namespace lockstep::testing {
namespace {

TEST(Lessons, ARingPaysLatencyATreePaysBytesAndAFixedBatchStopsScaling) {
  // The rows of four numbers end with a measured time.
  const LessonOutput output = run_lesson("12_scale", "^( +[0-9]+){4}$");
  const auto timed = output.table("predicted  measured");
  ASSERT_EQ(timed.size(), 3);
  for (int levels = 1; const auto& row : timed) {
    EXPECT_EQ(row.at(1), row.at(0)) << "the sum of a one from each rank";
    EXPECT_EQ(std::stoi(row.at(2)), 2 * levels++ * (1 + 8));
    EXPECT_GE(std::stoi(row.at(3)), std::stoi(row.at(2)));
  }

  const auto on_most_ranks = [&](const std::string& bytes) {
    return numbers_in(output.section("Predicted ms for " + bytes + " bytes").after("1024 "));
  };
  const std::vector<double> small = on_most_ranks("1000");
  const std::vector<double> large = on_most_ranks("10000000");
  enum : uint8_t { ring, tree, hierarchy, engine };
  EXPECT_GT(small.at(ring), 100 * small.at(tree));
  EXPECT_LE(small.at(engine), small.at(tree));
  EXPECT_GT(large.at(tree), 5 * large.at(hierarchy));
  EXPECT_LT(large.at(engine), large.at(hierarchy));

  const auto speed_ups = output.table("samples in all");
  EXPECT_GT(std::stod(speed_ups.at(3).at(1)), 10 * std::stod(speed_ups.at(2).at(1)));
  EXPECT_LT(std::stod(speed_ups.at(3).at(2)), 1.1 * std::stod(speed_ups.at(2).at(2)));
}

}  // namespace
}  // namespace lockstep::testing
