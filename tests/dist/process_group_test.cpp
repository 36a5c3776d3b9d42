#include <atomic>
#include <chrono>
#include <latch>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "dist/ranks.h"
#include "immediate_wait.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::error_from;
using ::testing::HasSubstr;
using testing::on_ranks;

Tensor term_of(int rank, int64_t count) {
  Rng rng(rank);
  return randn({count}, rng);
}

Tensor pairwise_sum(int ranks, int64_t count) {
  std::vector<Tensor> level(ranks);
  for (int rank = 0; rank < ranks; ++rank) level[rank] = term_of(rank, count);
  while (level.size() > 1) {
    std::vector<Tensor> next;
    for (size_t i = 0; i < level.size(); i += 2) {
      next.push_back(i + 1 < level.size() ? level[i] + level[i + 1] : level[i]);
    }
    level = next;
  }
  return level.front();
}

class AnyWorldSize : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Ranks, AnyWorldSize, ::testing::Values(1, 2, 3, 7, 11),
                         ::testing::PrintToStringParamName());

TEST_P(AnyWorldSize, AllReduceAddsInThePairwiseTreeAtAnySize) {
  on_ranks(GetParam(), [](ProcessGroup& group) {
    for (const int64_t count : {0, 1, 5, 4097, 100003}) {
      const Tensor total = term_of(group.rank(), count);
      const Tensor average = total.clone();
      const Work first = group.all_reduce(total);
      const Work second = group.all_reduce(average, ReduceOp::average);
      second.wait();
      first.wait();
      const Tensor expected = pairwise_sum(group.size(), count);
      EXPECT_TRUE(total.to_vector() == expected.to_vector()) << count;
      EXPECT_TRUE(average.to_vector() == (expected / group.size()).to_vector()) << count;
    }
  });
}

TEST_P(AnyWorldSize, ReduceScatterGivesEachRankItsRowOfTheAllReduce) {
  on_ranks(GetParam(), [](ProcessGroup& group) {
    for (const int64_t width : {0, 1, 9001}) {
      const int64_t count = width * group.size();
      const Tensor rows = term_of(group.rank(), count).reshape({group.size(), width});
      const Tensor own = Tensor::empty({width});
      const Tensor all = Tensor::empty(rows.shape());
      group.reduce_scatter(own, rows, ReduceOp::average).wait();
      group.all_gather(all, own).wait();
      EXPECT_TRUE(all.to_vector() ==
                  (pairwise_sum(group.size(), count) / group.size()).to_vector());
      EXPECT_TRUE(rows.to_vector() == term_of(group.rank(), count).to_vector());
    }
  });
}

TEST_P(AnyWorldSize, AllReduceTakesOtherTypesAndOperations) {
  on_ranks(GetParam(), [](ProcessGroup& group) {
    const auto reduced = [&](int64_t base, DType dtype, ReduceOp op) {
      const Tensor value = Tensor::full({}, base + group.rank(), {.dtype = dtype});
      group.all_reduce(value, op).wait();
      return value.item<int64_t>();
    };
    const int64_t ranks = group.size();
    const int64_t large = int64_t{1} << 55;
    EXPECT_EQ(reduced(large, DType::int64, ReduceOp::sum), ranks * large + ranks * (ranks - 1) / 2);
    EXPECT_EQ(reduced(1, DType::bfloat16, ReduceOp::sum), ranks * (ranks + 1) / 2);
    EXPECT_EQ(reduced(1, DType::uint8, ReduceOp::max), ranks);
    EXPECT_EQ(reduced(-5, DType::float32, ReduceOp::min), -5);
  });
}

TEST_P(AnyWorldSize, BroadcastAndAllGatherDeliver) {
  on_ranks(GetParam(), [](ProcessGroup& group) {
    const int last = group.size() - 1;
    const Tensor value = Tensor::full({3}, group.rank());
    const Tensor all = Tensor::empty({group.size(), 3});
    group.all_gather(all, value).wait();
    group.broadcast(value, last).wait();
    EXPECT_THAT(value.to_vector(), Each(last));

    const auto strings = all_gather_strings(group, std::string(group.rank(), '\0'));
    for (int rank = 0; rank <= last; ++rank) {
      EXPECT_THAT(all.select(0, rank).to_vector(), Each(rank));
      EXPECT_EQ(strings[rank], std::string(rank, '\0'));
    }
  });
}

TEST(ProcessGroup, CountsTheBytesThatARankSends) {
  on_ranks(4, [](ProcessGroup& group) {
    const auto sent_by = [&](const auto& call) {
      const int64_t before = group.bytes_sent();
      call().wait();
      return group.bytes_sent() - before;
    };
    const Tensor rows = Tensor::ones({4, 1 << 16});
    const Tensor row = Tensor::ones({1 << 16});
    EXPECT_EQ(sent_by([&] { return group.all_reduce(rows); }), 6 * row.nbytes());
    EXPECT_EQ(sent_by([&] { return group.reduce_scatter(row, rows); }), 3 * row.nbytes());
    EXPECT_EQ(sent_by([&] { return group.all_gather(rows, row); }), 3 * row.nbytes());
    const int peer = group.rank() ^ 1;
    const bool sends = group.rank() < peer;
    EXPECT_EQ(sent_by([&] { return sends ? group.send(row, peer) : group.receive(row, peer); }),
              sends ? row.nbytes() : 0);
  });
}

TEST(ProcessGroup, RanksThatAreNoNeighboursConnectOnFirstUse) {
  on_ranks(12, [](ProcessGroup& group) {
    // All at once and both ways, so that many pairs ask for each other at the same moment.
    const Tensor inbox = Tensor::full({group.size()}, group.rank());
    std::vector<Work> pending;
    for (int peer = 0; peer < group.size(); ++peer) {
      if (peer == group.rank()) continue;
      pending.push_back(group.send(Tensor::full({}, group.rank()), peer));
      pending.push_back(group.receive(inbox.select(0, peer), peer));
    }
    for (const Work& work : pending) work.wait();
    EXPECT_EQ(inbox.to_vector(), Tensor::arange(group.size()).to_vector());
  });
}

TEST(ProcessGroup, AFirstMessageNeedsNeitherRankZeroNorAPeerThatIsReady) {
  std::latch has_sent(1);
  on_ranks(16, [&](ProcessGroup& group) {
    const Tensor value = Tensor::full({}, group.rank());
    if (group.rank() == 1) {
      std::this_thread::sleep_for(2500ms);  // The others have left by then.
      const Work sent = group.send(value, 10);
      has_sent.count_down();
      sent.wait();
    } else if (group.rank() == 10) {
      has_sent.wait();
      group.receive(value, 1).wait();
      EXPECT_EQ(value.item(), 1);
    }
  });
}

TEST(ProcessGroup, BarrierWaitsForTheLastRank) {
  std::atomic<bool> has_arrived = false;
  on_ranks(3, [&](ProcessGroup& group) {
    if (group.rank() == 2) {
      std::this_thread::sleep_for(100ms);
      has_arrived = true;
    }
    group.barrier().wait();
    EXPECT_TRUE(has_arrived);
  });
}

TEST(ProcessGroup, AnAverageOfTinyNumbersIsRoundedAsAQuotient) {
  for (const int ranks : {2, 3, 4}) {
    on_ranks(ranks, [&](ProcessGroup& group) {
      std::vector<float> values(200);
      std::vector<float> expected;
      for (size_t i = 0; i < values.size(); ++i) {
        const float sum = static_cast<float>(i) * std::numeric_limits<float>::denorm_min();
        if (group.rank() == 0) values[i] = sum;
        expected.push_back(sum / static_cast<float>(ranks));
      }
      const Tensor average = Tensor::from(values);
      group.all_reduce(average, ReduceOp::average).wait();
      EXPECT_EQ(average.to_vector(), expected);
    });
  }
}

TEST(ProcessGroup, ABrokenPromiseToWaitAtOnceKeepsTheOrderOfTheCalls) {
  on_ranks(2, [](ProcessGroup& group) {
    for (int turn = 0; turn < 200; ++turn) {
      const internal::ImmediateWait immediate_wait(group.rank() == 0 || turn % 3 == 0);
      const Tensor value = Tensor::full({}, 1 + group.rank());
      const Work first = group.all_reduce(value, ReduceOp::max);
      const Work second = group.all_reduce(value);
      if (turn % 2 == 0) first.wait();
      second.wait();
      EXPECT_EQ(value.item(), 4);
    }
  });
}

TEST(ProcessGroup, ACollectiveOnTheCallersThreadKeepsItsDeadline) {
  std::latch has_failed(1);
  const auto body = [&](ProcessGroup& group) {
    if (group.rank() == 1) return has_failed.wait();
    const internal::ImmediateWait immediate_wait;
    const Work work = group.barrier();
    for (const Work& failed : {work, work})
      EXPECT_THAT(error_from([&] { failed.wait(); }), HasSubstr("2 s waiting for rank 1"));
    has_failed.count_down();
  };
  on_ranks(2, body, {.timeout = 2s});
}

TEST(ProcessGroup, ARingInWhichAllSendFirstDeliversInOrder) {
  on_ranks(3, [](ProcessGroup& group) {
    const int next = (group.rank() + 1) % 3;
    const int previous = (group.rank() + 2) % 3;
    const Tensor inbox = Tensor::empty({2, 100000});
    const std::vector<Work> pending = {
        group.send(Tensor::full({100000}, group.rank()), next),
        group.send(Tensor::full({100000}, group.rank() + 10), next),
        group.barrier(),
        group.receive(inbox.select(0, 0), previous),
        group.receive(inbox.select(0, 1), previous),
    };
    for (const Work& work : pending) work.wait();
    EXPECT_THAT(mean(inbox, {1}).to_vector(), ElementsAre(previous, previous + 10));
  });
}

TEST(ProcessGroup, ARankThatLeavesAtOnceHasStillDeliveredItsData) {
  for (int attempt = 0; attempt < 5; ++attempt) {
    on_ranks(2, [](ProcessGroup& group) {
      const Tensor large = Tensor::full({2'000'000}, 7 - group.rank());
      group.broadcast(large).wait();
      if (group.rank() == 1) {
        EXPECT_EQ(min(large).item(), 7);
      }
    });
  }
}

TEST(ProcessGroup, ASilentPeerIsNamedAtTheDeadline) {
  std::latch has_failed(1);
  const auto body = [&](ProcessGroup& group) {
    if (group.rank() == 1) return has_failed.wait();
    EXPECT_THAT(error_from([&] { group.all_reduce(Tensor::ones({4})).wait(); }),
                AllOf(HasSubstr("timed out after 2 s waiting for rank 1 (yet to call collective "),
                      HasSubstr(") during all_reduce(float32[4])")));
    EXPECT_THAT(error_from([&] { group.barrier().wait(); }), HasSubstr("timed out"));
    has_failed.count_down();
  };
  on_ranks(2, body, {.timeout = 2s});
}

TEST(ProcessGroup, ClosingWithWorkPendingDoesNotWaitAndThePeerIsTold) {
  const auto start = std::chrono::steady_clock::now();
  on_ranks(2, [](ProcessGroup& group) {
    if (group.rank() == 1) {
      const Work abandoned = group.barrier();
      return;
    }
    EXPECT_THAT(error_from([&] { group.receive(Tensor::empty({1}), 1).wait(); }),
                AllOf(HasSubstr("lost the connection to rank 1"), HasSubstr("receive")));
  });
  EXPECT_LT(std::chrono::steady_clock::now() - start, 20s);
}

TEST(ProcessGroup, RanksThatFailTogetherOrLeaveInTheirOwnTimeRaiseNoAlarm) {
  const auto complain = [](const std::string& line) { ADD_FAILURE() << line; };
  const InitOptions options{.on_failure = complain};
  on_ranks(
      3,
      [](ProcessGroup& group) {
        group.barrier().wait();
        std::this_thread::sleep_for(group.rank() * 300ms);
      },
      options);

  const std::string url = testing::free_loopback_url();
  testing::on_threads(3, [&](int rank) {
    const auto fail_together = [&] {
      const auto group = init_process_group({.rank = rank, .world_size = 3, .url = url});
      group->broadcast(Tensor::ones({2'000'000})).wait();
      throw InputError("the same on all");
    };
    EXPECT_EQ(error_from(fail_together), "the same on all");
  });
}

TEST(ProcessGroup, ChecksItsArguments) {
  on_ranks(1, [](ProcessGroup& group) {
    const Tensor matrix = Tensor::zeros({2, 4});
    EXPECT_THAT(error_from([&] { group.all_reduce(matrix.slice(1, 0, 2)).wait(); }),
                HasSubstr("gaps"));
    EXPECT_THAT(error_from([&] { group.all_reduce(Tensor::arange(2), ReduceOp::average).wait(); }),
                HasSubstr("floating-point"));
    EXPECT_THAT(error_from([&] { group.broadcast(matrix, 1).wait(); }), HasSubstr("no rank 1"));
    EXPECT_THAT(error_from([&] { group.send(matrix, 0).wait(); }), HasSubstr("itself"));
    EXPECT_THAT(error_from([&] { group.all_gather(matrix, matrix).wait(); }),
                HasSubstr("expected a result of float32[1, 2, 4]"));
    EXPECT_THAT(error_from([&] { group.reduce_scatter(matrix, matrix).wait(); }),
                HasSubstr("expected an input of float32[1, 2, 4]"));
  });
}

}  // namespace
}  // namespace lockstep::dist
