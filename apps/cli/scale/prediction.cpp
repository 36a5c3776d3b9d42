#include "scale/prediction.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "commands.h"

namespace lockstep::cli {
namespace {

using dist::internal::Traffic;

Traffic ring_of(int members, double bytes) {
  return {2 * (members - 1), 2 * bytes * (members - 1) / members};
}

Traffic ring(Cluster cluster, double bytes) {
  return ring_of(cluster.ranks(), bytes);
}

Traffic tree(Cluster cluster, double bytes) {
  const int rounds = 2 * static_cast<int>(std::bit_width(cluster.machines - 1U));
  return {rounds, rounds * bytes};
}

Traffic hierarchy(Cluster cluster, double bytes) {
  int per_group = 1;
  for (int size = 2; size * size <= cluster.machines; ++size) {
    if (cluster.machines % size == 0) per_group = size;
  }
  const Traffic within = ring_of(per_group, bytes);
  const Traffic across = ring_of(cluster.machines / per_group, bytes / per_group);
  return {within.rounds + across.rounds, within.bytes + across.bytes};
}

std::set<int> machine_counts(int traced_ranks, int ranks_per_machine) {
  std::set<int> counts;
  for (int machines = 1; machines * ranks_per_machine <= most_predicted_ranks; machines *= 2) {
    if (machines * ranks_per_machine > 1) counts.insert(machines);
  }
  if (traced_ranks % ranks_per_machine == 0) counts.insert(traced_ranks / ranks_per_machine);
  return counts;
}

/// What the traced collectives would send on a cluster.
class ClusterTraffic {
 public:
  ClusterTraffic(Cluster cluster, int traced_ranks)
      : cluster_(cluster),
        traced_ranks_(traced_ranks),
        network_(cluster.machines, cluster.ranks_per_machine) {}

  Traffic of(const TracedCollective& collective, const Algorithm& algorithm) {
    if (cluster_.machines == 1) return {};
    int64_t bytes = collective.bytes;
    if (collective.is_optimizer_shard)
      bytes = (bytes * traced_ranks_ + cluster_.ranks() - 1) / cluster_.ranks();
    if (algorithm.traffic_of != nullptr && collective.kind == dist::Operation::Kind::all_reduce)
      return algorithm.traffic_of(cluster_, static_cast<double>(bytes));
    const auto [known, is_new] = by_engine_.try_emplace({collective.kind, bytes});
    if (is_new) known->second = network_.traffic_of({collective.kind, static_cast<size_t>(bytes)});
    return known->second;
  }

 private:
  Cluster cluster_;
  int traced_ranks_;
  dist::internal::Network network_;
  std::map<std::pair<dist::Operation::Kind, int64_t>, Traffic> by_engine_;
};

}  // namespace

const std::array<Algorithm, 4> algorithms = {{
    {"Lockstep", "what the engine does, in nested teams of up to eight", nullptr},
    {"ring", "all N ranks pass chunks around one ring, in 2(N - 1) rounds", ring},
    {"tree", "machines sum whole tensors in pairs, and send the total back alike", tree},
    {"hierarchy", "each group of machines sums in a ring, and then the groups do", hierarchy},
}};

Prediction predict_scaling(const std::vector<TracedStep>& steps, const dist::LinkOptions& link,
                           int ranks_per_machine) {
  Prediction prediction{
      .link = link,
      .ranks_per_machine = ranks_per_machine,
      .traced_ranks = static_cast<int>(steps.front().ranks.size()),
      .traced_steps = std::ssize(steps),
      .collectives = steps.front().collectives,
      .seconds_without_link = median_step_seconds(steps, [](const auto&) { return 0.0; })};
  for (const int machines : machine_counts(prediction.traced_ranks, ranks_per_machine)) {
    const Cluster cluster{machines, ranks_per_machine};
    ClusterTraffic traffic(cluster, prediction.traced_ranks);
    Prediction::Row row{cluster.ranks(), {}};
    for (size_t i = 0; i < algorithms.size(); ++i) {
      const auto seconds_of = [&](const TracedCollective& collective) {
        return traffic.of(collective, algorithms[i]).time_on(link).count();
      };
      row.step_seconds[i] = median_step_seconds(steps, seconds_of);
      const double least =
          median_step_seconds(steps, seconds_of, Queued::ready_with_the_one_before);
      prediction.most_excess = std::max(prediction.most_excess, 1 - least / row.step_seconds[i]);
    }
    prediction.rows.push_back(row);
  }
  return prediction;
}

}  // namespace lockstep::cli
