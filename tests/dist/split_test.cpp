#include <chrono>
#include <memory>

#include <gmock/gmock.h>

#include "lockstep/dist/trace.h"

#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using testing::on_ranks;

float sum_over(ProcessGroup& group, int value) {
  const Tensor sum = Tensor::full({}, value);
  group.all_reduce(sum).wait();
  return sum.item();
}

TEST(Split, GroupsByColorAndNumbersByKey) {
  const auto body = [](ProcessGroup& world) {
    // Ranks 4, 2 and 0; rank 1 alone; and rank 3 in none.
    const int color = world.rank() == 3 ? -1 : world.rank() % 2;
    const auto part = Tracer(world).split(color, -world.rank());
    if (world.rank() == 3) {
      EXPECT_EQ(part, nullptr);
    } else {
      EXPECT_EQ(part->size(), color == 0 ? 3 : 1);
      EXPECT_EQ(part->rank(), color == 0 ? 2 - world.rank() / 2 : 0);
      EXPECT_EQ(sum_over(*part, world.rank()), color == 0 ? 6 : 1);
    }
    EXPECT_EQ(sum_over(world, world.rank()), 10);
  };
  on_ranks(5, body, {.token = "secret"});
}

TEST(Split, PartsMakeTheirOwnCallsAndOutliveTheirParent) {
  on_ranks(4, [](ProcessGroup& world) {
    std::unique_ptr<ProcessGroup> pair;
    {
      const auto copy = world.split(0);
      EXPECT_EQ(copy->rank(), world.rank());
      pair = copy->split(world.rank() / 2);
    }
    for (int turn = 0; turn <= world.rank() / 2; ++turn)
      EXPECT_EQ(sum_over(*pair, world.rank()), world.rank() < 2 ? 1 : 5);
    EXPECT_EQ(sum_over(world, 1), 4);
  });
}

TEST(Split, CallsThatDifferFailOnlyThatPart) {
  on_ranks(3, [](ProcessGroup& world) {
    if (const auto pair = world.split(world.rank() == 0 ? -1 : 0)) {
      const Tensor odd = Tensor::ones({world.rank()});
      EXPECT_THAT(testing::error_from([&] { pair->all_reduce(odd).wait(); }),
                  ::testing::HasSubstr("differs: rank 0 called all_reduce(float32[1])"));
    }
    EXPECT_EQ(sum_over(world, 1), 3);
  });
}

TEST(Split, OfOneRankIsOneRank) {
  on_ranks(1, [](ProcessGroup& world) {
    EXPECT_EQ(sum_over(*world.split(3), 7), 7);
    EXPECT_EQ(world.split(-1), nullptr);
  });
}

}  // namespace
}  // namespace lockstep::dist
