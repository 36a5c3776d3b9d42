#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "group_state.h"
#include "transport/all_reduce_plan.h"
#include "transport/copy_plans.h"
#include "transport/tree_reduce.h"

// All ranks' plans run here on one thread, so the worlds can be large and have any machines.
namespace lockstep::dist::internal {
namespace {

class SimulatedWorld {
 public:
  explicit SimulatedWorld(const std::vector<int>& ranks_by_machine) {
    for (const int ranks : ranks_by_machine) {
      const int first = machines_.empty() ? 0 : machines_.back().end;
      machines_.push_back({first, first + ranks});
    }
    for (int rank = 0; rank < machines_.back().end; ++rank) {
      members_.push_back(
          {.rank = rank,
           .size = machines_.back().end,
           .state = std::make_shared<GroupState>(Topology(rank, machines_), ConnectOptions{})});
    }
  }

  int size() const { return static_cast<int>(members_.size()); }
  const std::vector<Membership>& members() const { return members_; }

  void run(const std::function<Plan(const Membership&)>& plan_of) {
    traffic_.clear();
    std::vector<Progress> ranks;
    ranks.reserve(members_.size());
    for (const Membership& self : members_) ranks.push_back({plan_of(self)});
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (int rank = 0; rank < size(); ++rank) has_moved |= advance(rank, ranks[rank]);
    }
    for (const Progress& rank : ranks) ASSERT_EQ(rank.round, rank.plan.rounds.size());
    for (const auto& [pair, messages] : on_their_way_) ASSERT_TRUE(messages.empty());
  }

  // Of the latest run.
  size_t most_messages_from_a_rank() const {
    std::vector<size_t> counts(size());
    for (const auto& [from, to, bytes] : traffic_) ++counts[from];
    return std::ranges::max(counts);
  }
  double most_copies_leaving_a_machine(size_t tensor_bytes) const {
    size_t most = 0;
    for (const RankRange machine : machines_) {
      size_t total = 0;
      for (const auto& [from, to, bytes] : traffic_)
        total += machine.contains(from) && !machine.contains(to) ? bytes : 0;
      most = std::max(most, total);
    }
    return static_cast<double>(most) / static_cast<double>(tensor_bytes);
  }
  bool kept_to_neighbours() const {
    return std::ranges::all_of(traffic_, [&](const Sent& sent) {
      return std::ranges::binary_search(members_[sent.from].state->topology.neighbours(), sent.to);
    });
  }

 private:
  struct Progress {
    Plan plan;
    size_t round = 0;
    bool has_sent = false;
    size_t received = 0;
  };
  struct Sent {
    int from;
    int to;
    size_t bytes;
  };

  bool advance(int rank, Progress& own) {
    if (own.round == own.plan.rounds.size()) return false;
    const Round& round = own.plan.rounds[own.round];
    const bool starts = !std::exchange(own.has_sent, true);
    for (const auto& [peer, bytes] : starts ? round.outgoing : std::vector<Message>()) {
      on_their_way_[{rank, peer}].emplace_back(bytes.begin(), bytes.end());
      traffic_.push_back({rank, peer, bytes.size()});
    }
    for (; own.received < round.incoming.size(); ++own.received) {
      const auto& [peer, bytes] = round.incoming[own.received];
      auto& messages = on_their_way_[{peer, rank}];
      if (messages.empty() || messages.front().size() != bytes.size()) return starts;
      std::ranges::copy(messages.front(), bytes.begin());
      messages.pop_front();
    }
    for (const auto& reduction : round.reductions) tree_reduce(reduction);
    ++own.round;
    own.has_sent = false;
    own.received = 0;
    return true;
  }

  std::vector<RankRange> machines_;
  std::vector<Membership> members_;
  std::map<std::pair<int, int>, std::deque<std::vector<std::byte>>> on_their_way_;
  std::vector<Sent> traffic_;
};

std::vector<int> random_machines(Rng& rng) {
  const int64_t most_ranks = 1 + rng.below(12);
  std::vector<int> machines(1 + rng.below(20));
  for (int& ranks : machines) ranks = 1 + static_cast<int>(rng.below(most_ranks));
  if (machines.size() == 1) machines[0] += 1 + static_cast<int>(rng.below(40));
  return machines;
}

Tensor leaf_of(int virtual_rank, const Shape& shape) {
  Rng rng(virtual_rank);
  return randn(shape, rng);
}

/// By the tree's definition, not by the code that plans with it.
// NOLINTNEXTLINE(misc-no-recursion): so is the definition.
Tensor subtree_sum(RankRange leaves, const Shape& shape) {
  if (leaves.size() == 1) return leaf_of(leaves.begin, shape);
  const int middle =
      leaves.begin + static_cast<int>(std::bit_floor(static_cast<unsigned>(leaves.size() - 1)));
  return subtree_sum({leaves.begin, middle}, shape) + subtree_sum({middle, leaves.end}, shape);
}

using MakeSlicing = Slicing (*)(size_t bytes);
constexpr std::array<MakeSlicing, 3> slicings = {Slicing::none, Slicing::one_piece,
                                                 Slicing::aligned};

/// Runs it, and checks every rank's result.
void average_over(SimulatedWorld& world, int virtual_ranks, int64_t count,
                  MakeSlicing slicing = Slicing::aligned) {
  std::vector<Operation> operations;
  world.run([&](const Membership& self) {
    Operation& operation = operations.emplace_back(Operation{.kind = Operation::Kind::all_reduce,
                                                             .reduce_op = ReduceOp::average,
                                                             .virtual_ranks = virtual_ranks});
    const RankRange own = virtual_ranks_of(self.rank, self.size, virtual_ranks);
    for (const RankRange subtree : subtrees_in(own, virtual_ranks))
      operation.earlier_terms.push_back(subtree_sum(subtree, {count}));
    operation.tensor = operation.earlier_terms.back();
    operation.earlier_terms.pop_back();
    return plan_all_reduce(operation, self, slicing(operation.tensor.nbytes()));
  });
  const auto expected = (subtree_sum({0, virtual_ranks}, {count}) / virtual_ranks).to_vector();
  for (const Operation& operation : operations)
    ASSERT_TRUE(operation.tensor.to_vector() == expected);
  EXPECT_TRUE(world.kept_to_neighbours());
}

TEST(Plans, AddInTheFixedTreeOnAnyMachines) {
  Rng rng(1);
  for (int trial = 0; trial < 40; ++trial) {
    const std::vector<int> machines = random_machines(rng);
    SimulatedWorld world(machines);
    const int virtual_ranks =
        world.size() + (trial % 2 == 0 ? 0 : static_cast<int>(rng.below(150)));
    SCOPED_TRACE(::testing::PrintToString(machines) + std::to_string(virtual_ranks));
    average_over(world, virtual_ranks, 1 + rng.below(6000));
    average_over(world, virtual_ranks, 1 + rng.below(9), slicings[trial / 2 % 2]);
  }
}

TEST(Plans, ScatterRowsAndGatherThemAgainOnAnyMachines) {
  Rng rng(2);
  for (int trial = 0; trial < 25; ++trial) {
    SimulatedWorld world(random_machines(rng));
    const Shape shape{world.size(), 1 + rng.below(7)};
    const Tensor expected = subtree_sum({0, world.size()}, shape);
    std::vector<Operation> operations;
    std::vector<Tensor> small;
    std::vector<Tensor> large;
    world.run([&](const Membership& self) {
      large.push_back(Tensor::zeros(shape));
      operations.push_back({.kind = Operation::Kind::reduce_scatter,
                            .tensor = leaf_of(self.rank, shape),
                            .gathered = large.back().select(0, self.rank)});
      return plan_reduce_scatter(operations.back(), self);
    });
    world.run([&](const Membership& self) {
      small.push_back(large[self.rank].clone());
      return plan_small_all_gather(bytes_of(small.back()), self.state->topology,
                                   slicings[trial % 2](expected.nbytes()));
    });
    world.run([&](const Membership& self) {
      return plan_large_all_gather(large[self.rank], self.state->topology);
    });
    for (int rank = 0; rank < world.size(); ++rank) {
      ASSERT_TRUE(small[rank].to_vector() == expected.to_vector()) << trial;
      ASSERT_TRUE(large[rank].to_vector() == expected.to_vector()) << trial;
    }
  }
}

TEST(Plans, BroadcastFromAnyRankOnAnyMachines) {
  Rng rng(3);
  for (int trial = 0; trial < 40; ++trial) {
    SimulatedWorld world(random_machines(rng));
    const int root = static_cast<int>(rng.below(world.size()));
    const Tensor original = leaf_of(root, {1 + rng.below(9000)});
    std::vector<Tensor> copies;
    world.run([&](const Membership& self) {
      copies.push_back(self.rank == root ? original.clone() : Tensor::zeros_like(original));
      const size_t bytes = original.nbytes();
      return plan_broadcast(bytes_of(copies.back()), root, self.state->topology,
                            slicings[trial % 3](bytes));
    });
    for (const Tensor& copy : copies) ASSERT_EQ(max(abs(copy - original)).item(), 0) << trial;
  }
}

TEST(Plans, NeighboursAndMessagesGrowWithTheLogarithmOfTheWorld) {
  for (const auto& [ranks, most] : {std::pair(8, 7), {32, 9}, {128, 11}, {129, 15}, {300, 24}}) {
    SimulatedWorld world({ranks});
    average_over(world, ranks, 64 * int64_t{ranks});
    for (const Membership& self : world.members())
      EXPECT_LE(std::ssize(self.state->topology.neighbours()), most) << ranks;
    EXPECT_LE(world.most_messages_from_a_rank(), 3 * most) << ranks;
  }
  for (const int ranks : {1025, 3000, 4095}) {
    const std::vector<RankRange> machine = {{0, ranks}};
    for (const int rank : {0, ranks / 3, ranks - 1})
      EXPECT_LE(Topology(rank, machine).neighbours().size(), 40) << ranks;
  }
}

TEST(Plans, AMachinesLinkCarriesOneTermForEachOfItsSubtrees) {
  constexpr int64_t count = int64_t{64} * 192;
  const auto copies = [&](const std::vector<int>& machines) {
    SimulatedWorld world(machines);
    average_over(world, world.size(), count);
    return world.most_copies_leaving_a_machine(count * sizeof(float));
  };
  EXPECT_DOUBLE_EQ(copies({8, 8}), 1);
  EXPECT_DOUBLE_EQ(copies({16, 16, 16}), 4.0 / 3);
  EXPECT_DOUBLE_EQ(copies(std::vector(16, 4)), 2 * 15.0 / 16);
  EXPECT_LE(copies(std::vector(11, 4)), 2.5);
  // Each has two subtrees: half of each goes out, and then half of the sum.
  EXPECT_DOUBLE_EQ(copies({3, 3}), 1.5);
}

}  // namespace
}  // namespace lockstep::dist::internal
