#include "lockstep/dist/traffic.h"

#include <algorithm>
#include <map>
#include <vector>

#include <gmock/gmock.h>

#include "group_state.h"
#include "transport/collectives.h"

namespace lockstep::dist::internal {
namespace {

using Kind = Operation::Kind;

/// Adds up the messages in the plans that the engine would follow.
class PlannedTraffic {
 public:
  PlannedTraffic(int machines, int ranks_per_machine) : ranks_per_machine_(ranks_per_machine) {
    std::vector<RankRange> ranges(machines);
    for (int i = 0; i < machines; ++i)
      ranges[i] = {i * ranks_per_machine, (i + 1) * ranks_per_machine};
    for (int rank = 0; rank < ranges.back().end; ++rank) {
      members_.push_back(
          {.rank = rank,
           .size = ranges.back().end,
           .state = std::make_shared<GroupState>(Topology(rank, ranges), ConnectOptions{})});
    }
  }

  Traffic of(const CallSize& call) const {
    const auto ranks = std::ssize(members_);
    const auto count = static_cast<int64_t>(call.bytes / sizeof(float));
    Operation operation{.kind = call.kind, .tensor = Tensor::empty({count}), .peer = call.root};
    if (call.kind == Kind::all_gather) operation.gathered = Tensor::empty({ranks, count});
    if (call.kind == Kind::reduce_scatter) operation.gathered = Tensor::empty({count / ranks});
    if (call.virtual_ranks > 0) operation.virtual_ranks = call.virtual_ranks;
    const bool delivers_first =
        call.kind == Kind::all_gather && !travels_whole(call.bytes, members_[0].size, false);

    std::map<int64_t, std::map<int, size_t>> loads;  // By round, and by a link's direction.
    for (const Membership& self : members_) {
      const int leaves = std::max(call.virtual_ranks, self.size);
      const size_t terms = subtrees_of_ranks({self.rank, self.rank + 1}, self.size, leaves).size();
      operation.earlier_terms.assign(terms - 1, operation.tensor);
      const Plan plan = plan_collective(operation, self, false);
      // Round 0 is the first after the way up, however many teams a rank is in.
      const auto levels = std::ssize(self.state->topology.teams());
      int64_t number = delivers_first ? levels - std::ssize(plan.rounds) : -levels;
      for (const Round& round : plan.rounds) {
        for (const auto& [direction, messages] :
             {std::pair(0, &round.outgoing), {1, &round.incoming}}) {
          for (const auto& [peer, bytes] : *messages) {
            if (machine_of(peer) != machine_of(self.rank))
              loads[number][2 * machine_of(self.rank) + direction] += bytes.size();
          }
        }
        ++number;
      }
    }
    Traffic traffic{.rounds = static_cast<int>(loads.size())};
    for (const auto& [number, links] : loads) {
      size_t most = 0;
      for (const auto& [link, bytes] : links) most = std::max(most, bytes);
      traffic.bytes += static_cast<double>(most);
    }
    return traffic;
  }

 private:
  int machine_of(int rank) const { return rank / ranks_per_machine_; }

  int ranks_per_machine_;
  std::vector<Membership> members_;
};

void expect_traffic_of_plans(int machines, int ranks_per_machine) {
  const int ranks = machines * ranks_per_machine;
  const Network network(machines, ranks_per_machine);
  const PlannedTraffic planned(machines, ranks_per_machine);
  std::vector<CallSize> calls = {{Kind::reduce_scatter, size_t{28} * ranks, 4}};
  for (const size_t bytes : {4, 4684, 20'000}) {
    calls.push_back({Kind::all_reduce, bytes, 4});
    calls.push_back({Kind::all_reduce, bytes, 4, 0, 2 * ranks + 3});
    calls.push_back({Kind::broadcast, bytes, 4, 2 * ranks / 3});
    calls.push_back({Kind::all_gather, bytes, 4});
  }
  for (const CallSize& call : calls) {
    SCOPED_TRACE(::testing::Message() << machines << " x " << ranks_per_machine << " ranks, kind "
                                      << static_cast<int>(call.kind) << ", " << call.bytes);
    Traffic expected = planned.of(call);
    if (call.kind == Kind::broadcast) {
      const Traffic barrier = network.traffic_of({Kind::barrier});
      expected = {expected.rounds + barrier.rounds, expected.bytes + barrier.bytes};
    }
    const Traffic traffic = network.traffic_of(call);
    EXPECT_EQ(traffic.rounds, expected.rounds);
    EXPECT_EQ(traffic.bytes, expected.bytes);
  }
}

TEST(Traffic, IsThatOfThePlansForAnyWorldSize) {
  for (int ranks = 2; ranks <= 20; ++ranks) expect_traffic_of_plans(ranks, 1);
  for (const int ranks : {31, 33, 64, 100}) expect_traffic_of_plans(ranks, 1);
}

TEST(Traffic, IsThatOfThePlansBetweenMachinesOfSeveralRanks) {
  for (const auto& [machines, ranks] : {std::pair(1, 4), {2, 8}, {3, 3}, {4, 12}, {11, 2}, {16, 4}})
    expect_traffic_of_plans(machines, ranks);
}

TEST(Traffic, OfAThousandRanksIsARingsBytesInSixteenRounds) {
  const Traffic traffic = Network(1024, 1).traffic_of({Kind::all_reduce, 1 << 20});
  EXPECT_EQ(traffic.rounds, 16);
  EXPECT_EQ(traffic.bytes, 2 * 1023 * 1024);
}

}  // namespace
}  // namespace lockstep::dist::internal
