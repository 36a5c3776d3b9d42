#include "lockstep/dist/init.h"

#include <algorithm>
#include <iostream>
#include <sstream>

#include "lockstep/dist/launcher.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/cores.h"
#include "lockstep/internal/environment.h"
#include "lockstep/internal/files.h"

#include "gpu/placement.h"
#include "gpu/staged_group.h"
#include "heartbeat/monitor.h"
#include "nccl/nccl_group.h"
#include "rendezvous/join.h"
#include "rendezvous/socket.h"
#include "transport/gloo_transport.h"
#include "transport/shared_transport.h"
#include "transport/transport_group.h"

namespace lockstep::dist {

using internal::Deadline;
using internal::HeartbeatMonitor;
using internal::HostInfo;
using internal::Identity;
using internal::Seconds;
using internal::Store;
using lockstep::internal::reject;

namespace {

constexpr Seconds longest_timeout = std::chrono::days(365);

/// With one rank, a collective has no one to talk to.
class GroupOfOne final : public ProcessGroup {
 public:
  explicit GroupOfOne(const Membership& membership) : ProcessGroup(membership) {}

  Work start(const Operation& operation) override {
    if (operation.kind == Operation::Kind::all_gather) {
      operation.gathered.select(0, 0).copy_from(operation.tensor);
    }
    if (operation.virtual_ranks && operation.reduce_op == ReduceOp::average) {
      Tensor(operation.tensor) /= *operation.virtual_ranks;
    }
    return {};
  }
};

void print_line(const std::string& line) {
  std::cerr << line + "\n";
}

/// Speaks up after two seconds, and then every ten.
internal::WaitNotice occasional_notice(const HeartbeatMonitor::Listener& say, int rank,
                                       const Deadline& deadline) {
  const auto next = std::make_shared<Seconds>(2);
  return [say, &deadline, rank, next](const std::string& awaited) {
    if (deadline.elapsed() < *next) return;
    *next = deadline.elapsed() + Seconds(10);
    say(fmt::format("rank {} is waiting for {}", rank, awaited));
  };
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

void take_share_of_cores(const std::vector<HostInfo>& ranks, int rank) {
  std::vector<lockstep::internal::CoreLimits> neighbours;
  for (const HostInfo& other : ranks) {
    if (other.machine == ranks[rank].machine) neighbours.push_back(other.cores);
  }
  lockstep::internal::set_own_cores(share_of_cores(ranks[rank].cores, neighbours));
}

/// Gloo takes up to two for each peer. Rank 0 takes two more, for the store and the heartbeats.
void make_room_for_sockets(const Identity& identity) {
  const int64_t peers = identity.world_size - 1;
  const int64_t limit = lockstep::internal::allow_open_files(4 * peers);
  const int64_t fewest = (identity.rank == 0 ? 3 : 1) * peers;
  if (limit <= fewest) {
    reject("{} ranks need more than {} open files, but the hard limit is {}; see ulimit -Hn",
           identity.world_size, fewest, limit);
  }
}

void warn_of_missing_srun(const HeartbeatMonitor::Listener& say) {
  if (!internal::is_outside_srun()) return;
  const int tasks = internal::number_in_variable(internal::find_launcher().world_size).value_or(1);
  if (tasks == 1) return;
  say(fmt::format(
      "warning: Slurm has {} tasks for this job, but this process runs alone; to start a rank for "
      "each, put srun in front of the command",
      tasks));
}

/// The first in the list that this machine has.
std::optional<internal::GlooEndpoint> named_endpoint() {
  const std::string list = lockstep::internal::environment_variable("GLOO_SOCKET_IFNAME");
  if (list.empty()) return std::nullopt;
  std::istringstream names(list);
  for (std::string interface; std::getline(names >> std::ws, interface, ',');) {
    interface.erase(interface.find_last_not_of(' ') + 1);
    const std::string address = internal::address_of_interface(interface);
    if (!address.empty()) return internal::GlooEndpoint{address, interface};
  }
  reject("GLOO_SOCKET_IFNAME: there is no interface \"{}\" with an address", list);
}

auto first_on_another_network(const std::vector<HostInfo>& ranks) {
  return std::ranges::find_if(
      ranks, [&](const HostInfo& rank) { return rank.network != ranks.front().network; });
}

/// An address at which all the other ranks can reach this one. It is never taken from the host
/// name, which often resolves to 127.0.1.1.
internal::GlooEndpoint choose_endpoint(const Store& store, const std::vector<HostInfo>& ranks) {
  const auto remote = first_on_another_network(ranks);
  if (remote == ranks.end()) return {.address = "127.0.0.1"};

  const std::string own = store.own_address();
  if (own.empty()) {
    reject(
        "the ranks are on several machines, and a file:// rendezvous does not tell which network "
        "joins them; name each machine's interface in GLOO_SOCKET_IFNAME");
  }
  // Reaching the store over loopback means being on rank 0's machine.
  return {.address = internal::is_loopback(own) ? remote->server_address : own};
}

std::unique_ptr<internal::Transport> connect(const Membership& membership,
                                             const internal::GlooEndpoint& endpoint,
                                             bool tries_shared_memory, Store& store,
                                             const Deadline& deadline, HeartbeatMonitor& monitor) {
  try {
    auto network = internal::connect_gloo(membership, endpoint, store, deadline, monitor);
    if (membership.local_size < membership.size) return network;
    return internal::try_shared_memory(std::move(network), membership, tries_shared_memory,
                                       deadline, monitor.failure());
  } catch (const Error& symptom) {
    throw Error(monitor.explain(symptom.what(), "the start", deadline));
  }
}

}  // namespace

std::unique_ptr<ProcessGroup> init_process_group(const InitOptions& options) {
  const Identity identity = internal::resolve_identity(options);
  const internal::RendezvousAddress place = internal::parse_url(options.url, identity.world_size);
  if (!(options.timeout.count() > 0)) {
    reject("the timeout must be more than 0 seconds, but is {}", options.timeout.count());
  }
  internal::check_device_options(options);
  lockstep::internal::occupy_standard_descriptors();
  make_room_for_sockets(identity);
  const HeartbeatMonitor::Listener say = options.on_waiting ? options.on_waiting : print_line;
  if (identity.world_size == 1) {
    if (!options.world_size) warn_of_missing_srun(say);
    Membership alone{.local_rank = identity.local_rank.value_or(0)};
    internal::choose_device(alone, options);
    return std::make_unique<GroupOfOne>(alone);
  }

  const Deadline deadline(std::min(options.timeout, longest_timeout));
  const std::optional<internal::GlooEndpoint> named = named_endpoint();
  const bool may_share_memory = internal::is_shared_memory_allowed();
  const auto notice = occasional_notice(say, identity.rank, deadline);
  const auto* address = std::get_if<internal::HostAndPort>(&place);
  const std::unique_ptr<Store> store =
      address
          ? internal::open_tcp_store(*address, identity.rank == 0, identity.token, deadline, notice)
          : internal::open_file_store(std::get<std::filesystem::path>(place), deadline);

  const std::vector<HostInfo> ranks = internal::join_rendezvous(*store, identity, deadline, notice);
  Membership membership = membership_of(identity, ranks);
  take_share_of_cores(ranks, identity.rank);

  const internal::GlooEndpoint endpoint = named ? *named : choose_endpoint(*store, ranks);
  const auto monitor = std::make_shared<HeartbeatMonitor>(
      identity.rank,
      internal::link_to_rank_zero(identity, endpoint.address, *store, deadline, notice),
      HeartbeatMonitor::Options{deadline.limit(), say, options.on_failure});
  const bool tries_shared_memory =
      may_share_memory && first_on_another_network(ranks) == ranks.end();
  auto transport = connect(membership, endpoint, tries_shared_memory, *store, deadline, *monitor);
  membership.shares_memory = transport->shares_memory();
  auto [group, control_plane] =
      internal::make_transport_group(membership, std::move(transport), monitor, deadline.limit());
  // The store closes on return, so wait until nobody needs it.
  group->barrier().wait();

  internal::choose_device(membership, options);
  internal::choose_backend(membership, options, *group);
  group = internal::make_staged_group(membership, std::move(group));
  if (membership.backend == Backend::gloo) return std::move(group);
  return internal::make_nccl_group(std::move(group), control_plane, deadline.limit());
}

}  // namespace lockstep::dist
