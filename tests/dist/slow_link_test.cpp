#include "lockstep/dist/slow_link.h"

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"

#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using testing::error_from;
using ::testing::HasSubstr;
using testing::on_ranks;
using Kind = Operation::Kind;

template <typename Action>
std::chrono::steady_clock::duration time_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::steady_clock::now() - start;
}

TEST(SlowLink, ChargesLatencyByRoundsAndBandwidthByBytesSent) {
  on_ranks(4, [](ProcessGroup& group) {
    const SlowLink link(group, {.latency = 10ms, .megabits_per_second = 8});
    const Tensor megabyte = Tensor::empty({256'000});
    constexpr double seconds = 1.024;  // For one copy of it.
    const auto cost = [&](Kind kind) { return link.cost_of({kind, megabyte}).count(); };
    EXPECT_DOUBLE_EQ(cost(Kind::all_reduce), 0.02 + 2 * seconds * 3 / 4);
    // Of ten virtual ranks, some rank runs some that the tree does not add to each other.
    const Operation shared{.kind = Kind::all_reduce, .tensor = megabyte, .virtual_ranks = 10};
    EXPECT_DOUBLE_EQ(link.cost_of(shared).count(), 0.02 + 3 * seconds * 3 / 4);
    EXPECT_DOUBLE_EQ(cost(Kind::all_gather), 0.01 + 3 * seconds);
    EXPECT_DOUBLE_EQ(cost(Kind::receive), 0.01 + seconds);
    // A small tensor goes whole to each peer, and so does a barrier's byte.
    EXPECT_DOUBLE_EQ(link.cost_of({Kind::all_reduce, Tensor::empty({250})}).count(), 0.01 + 3e-3);
    EXPECT_DOUBLE_EQ(link.cost_of({Kind::barrier}).count(), 0.01 + 3e-6);
  });
}

TEST(SlowLink, CollectivesQueueUpAndKeepTheirResults) {
  on_ranks(2, [](ProcessGroup& group) {
    SlowLink link(group, {.latency = 50ms});
    const Tensor first = Tensor::full({3}, group.rank() + 1);
    const Tensor second = Tensor::full({3}, 10);
    EXPECT_GE(time_of([&] {
                const Work earlier = link.all_reduce(first);
                link.all_reduce(second).wait();
                earlier.wait();
              }),
              100ms);
    EXPECT_THAT(first.to_vector(), Each(3));
    EXPECT_THAT(second.to_vector(), Each(20));
  });
}

TEST(SlowLink, AMessageTakesItsTimeAfterItWasSent) {
  on_ranks(2, [](ProcessGroup& group) {
    SlowLink link(group, {.latency = 40ms});
    const Tensor ball = Tensor::full({}, group.rank());
    if (group.rank() == 1) {
      link.receive(ball, 0).wait();
      return link.send(ball + 7, 0).wait();
    }
    EXPECT_GE(time_of([&] {
                link.send(ball, 1).wait();
                link.receive(ball, 1).wait();
              }),
              80ms);
    EXPECT_EQ(ball.item(), 7);
  });
}

TEST(SlowLink, HoldsUpNeitherTheCallerNorTheEndOfARun) {
  on_ranks(2, [](ProcessGroup& group) {
    EXPECT_LT(time_of([&] {
                const Work work = SlowLink(group, {.latency = 100s}).barrier();
                work.wait();
              }),
              50s);
  });
}

TEST(SlowLink, RefusesALinkThatCannotBe) {
  on_ranks(1, [](ProcessGroup& group) {
    EXPECT_THAT(error_from([&] { SlowLink(group, {.latency = -1s}); }), HasSubstr("latency"));
    EXPECT_THAT(error_from([&] { SlowLink(group, {.megabits_per_second = 0}); }),
                HasSubstr("bandwidth"));
  });
}

}  // namespace
}  // namespace lockstep::dist
