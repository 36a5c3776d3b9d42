#include "lockstep/dist/init.h"

#include <algorithm>
#include <bit>
#include <iostream>
#include <sstream>

#include "lockstep/dist/launcher.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/cores.h"
#include "lockstep/internal/environment.h"
#include "lockstep/internal/files.h"

#include "connect.h"
#include "gpu/placement.h"
#include "rendezvous/socket.h"
#include "transport/shared_transport.h"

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

void print_line(const std::string& line) {
  std::cerr << line + "\n";
}

void take_share_of_cores(const std::vector<HostInfo>& ranks, int rank) {
  std::vector<lockstep::internal::CoreLimits> neighbours;
  for (const HostInfo& other : ranks) {
    if (other.machine == ranks[rank].machine) neighbours.push_back(other.cores);
  }
  lockstep::internal::set_own_cores(share_of_cores(ranks[rank].cores, neighbours));
}

/// Gloo takes up to two for each peer that a rank talks to, which messages can make all of them.
/// Rank 0 takes two more for every rank, for the store and the heartbeats.
void make_room_for_sockets(const Identity& identity) {
  const int64_t peers = identity.world_size - 1;
  const int64_t limit = lockstep::internal::allow_open_files(4 * peers);
  const int64_t fewest =
      (identity.rank == 0 ? 2 * peers : 0) + std::bit_width(static_cast<unsigned>(peers));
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
std::optional<internal::Endpoint> named_endpoint() {
  const std::string list = lockstep::internal::environment_variable("GLOO_SOCKET_IFNAME");
  if (list.empty()) return std::nullopt;
  std::istringstream names(list);
  for (std::string interface; std::getline(names >> std::ws, interface, ',');) {
    interface.erase(interface.find_last_not_of(' ') + 1);
    const std::string address = internal::address_of_interface(interface);
    if (!address.empty()) return internal::Endpoint{address, interface};
  }
  reject("GLOO_SOCKET_IFNAME: there is no interface \"{}\" with an address", list);
}

/// An address at which all the other ranks can reach this one. It is never taken from the host
/// name, which often resolves to 127.0.1.1.
internal::Endpoint choose_endpoint(const Store& store, const std::vector<HostInfo>& ranks) {
  const auto remote = std::ranges::find_if(
      ranks, [&](const HostInfo& rank) { return rank.network != ranks.front().network; });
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

std::unique_ptr<Store> open_store(const internal::RendezvousAddress& place,
                                  const Identity& identity, const Deadline& deadline,
                                  const internal::WaitNotice& notice) {
  const auto* address = std::get_if<internal::HostAndPort>(&place);
  if (!address) return internal::open_file_store(std::get<std::filesystem::path>(place), deadline);
  return internal::open_tcp_store(
      *address, identity.rank == 0 ? internal::listen_at(*address) : internal::Socket(),
      identity.token, deadline, notice);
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
    return internal::make_group_of_one(alone);
  }

  const Deadline deadline(std::min(options.timeout, longest_timeout));
  const std::optional<internal::Endpoint> named = named_endpoint();
  const bool may_share_memory = internal::is_shared_memory_allowed();
  const auto notice = internal::occasional_notice(say, identity.rank, deadline);
  const std::unique_ptr<Store> store = open_store(place, identity, deadline, notice);
  const std::vector<HostInfo> ranks = internal::join_rendezvous(*store, identity, deadline, notice);
  take_share_of_cores(ranks, identity.rank);

  const internal::ConnectOptions connecting{named ? *named : choose_endpoint(*store, ranks),
                                            identity.token, deadline.limit(), may_share_memory,
                                            say};
  internal::HostGroup host = internal::connect_ranks(identity, ranks, *store, connecting,
                                                     options.on_failure, deadline, notice);
  Membership membership = host.group->membership();
  internal::choose_device(membership, options);
  internal::choose_backend(membership, options, *host.group);
  return internal::add_device(std::move(host), membership);
}

}  // namespace lockstep::dist
