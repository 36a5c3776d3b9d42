#include "connect.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "gpu/staged_group.h"
#include "nccl/nccl_group.h"
#include "transport/gloo_transport.h"
#include "transport/shared_transport.h"

namespace lockstep::dist::internal {
namespace {

/// With one rank, a collective has no one to talk to.
class GroupOfOne final : public ProcessGroup {
 public:
  explicit GroupOfOne(const Membership& membership) : ProcessGroup(membership) {}

  Work start(const Operation& operation) override {
    if (operation.kind == Operation::Kind::all_gather)
      operation.gathered.select(0, 0).copy_from(operation.tensor);
    if (operation.kind == Operation::Kind::reduce_scatter)
      Tensor(operation.gathered).copy_from(operation.tensor.select(0, 0));
    if (operation.virtual_ranks && operation.reduce_op == ReduceOp::average)
      Tensor(operation.tensor) /= *operation.virtual_ranks;
    return {};
  }
};

/// Containers with networks of their own count as machines.
std::vector<RankRange> machines_of(const std::vector<HostInfo>& ranks) {
  std::vector<RankRange> machines;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (rank == 0 || ranks[rank].network != ranks[rank - 1].network)
      machines.push_back({rank, rank});
    ++machines.back().end;
  }
  return machines;
}

Membership membership_of(const Identity& identity, const std::vector<HostInfo>& ranks) {
  const auto count_local = [&](int below) {
    return static_cast<int>(std::ranges::count(ranks.begin(), ranks.begin() + below,
                                               ranks[identity.rank].machine, &HostInfo::machine));
  };
  return {.rank = identity.rank,
          .size = identity.world_size,
          .local_rank = identity.local_rank.value_or(count_local(identity.rank)),
          .local_size = count_local(identity.world_size)};
}

std::unique_ptr<Transport> make_transport(const Membership& membership, Store& store,
                                          const Deadline& deadline, HeartbeatMonitor& monitor) {
  try {
    return try_shared_memory(connect_gloo(membership, store, deadline, monitor), membership,
                             deadline, monitor.failure());
  } catch (const Error& symptom) {
    throw Error(monitor.explain(symptom.what(), "the start", deadline));
  }
}

}  // namespace

WaitNotice occasional_notice(const HeartbeatMonitor::Listener& say, int rank,
                             const Deadline& deadline) {
  const auto next = std::make_shared<Seconds>(2);
  return [say, &deadline, rank, next](const std::string& awaited) {
    if (deadline.elapsed() < *next) return;
    *next = deadline.elapsed() + Seconds(10);
    say(fmt::format("rank {} is waiting for {}", rank, awaited));
  };
}

HostGroup connect_ranks(const Identity& identity, const std::vector<HostInfo>& ranks, Store& store,
                        const ConnectOptions& options, const HeartbeatMonitor::Listener& on_failure,
                        const Deadline& deadline, const WaitNotice& notice) {
  Membership membership = membership_of(identity, ranks);
  membership.state =
      std::make_shared<GroupState>(Topology(identity.rank, machines_of(ranks)), options);
  const auto monitor = std::make_shared<HeartbeatMonitor>(
      identity.rank, link_to_rank_zero(identity, options.endpoint.address, store, deadline, notice),
      HeartbeatMonitor::Options{options.timeout, options.on_waiting, on_failure});
  std::unique_ptr<Transport> transport = make_transport(membership, store, deadline, *monitor);
  membership.shares_memory = transport->shares_memory();
  HostGroup host = make_transport_group(membership, std::move(transport), monitor, options.timeout);
  host.group->barrier().wait();
  return host;
}

std::unique_ptr<ProcessGroup> add_device(HostGroup host, const Membership& membership) {
  auto group = make_staged_group(membership, std::move(host.group));
  if (membership.backend == Backend::gloo) return group;
  return make_nccl_group(std::move(group), host.control_plane, membership.state->options.timeout);
}

std::unique_ptr<ProcessGroup> make_group_of_one(const Membership& membership) {
  return std::make_unique<GroupOfOne>(membership);
}

}  // namespace lockstep::dist::internal
