#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/dist/gather_records.h"
#include "lockstep/internal/check.h"

#include "connect.h"
#include "rendezvous/frames.h"
#include "rendezvous/socket.h"

namespace lockstep::dist {
namespace {

struct Choice {
  int color;
  int key;
  int rank;
};

/// The ranks of `parent` that chose this color, in their new order.
std::vector<int> ranks_of_color(ProcessGroup& parent, int color, int key) {
  auto all = internal::gather_records<Choice>(parent, {{color, key, parent.rank()}});
  std::ranges::sort(all, {}, [](const Choice& one) { return std::pair(one.key, one.rank); });
  std::vector<int> ranks;
  for (const Choice& choice : all) {
    if (choice.color == color) ranks.push_back(choice.rank);
  }
  return ranks;
}

}  // namespace

// The new group meets as any other does, at a port that its rank 0 announces in this one.
std::unique_ptr<ProcessGroup> ProcessGroup::split(int color, int key) {
  using namespace internal;
  lockstep::internal::require(size() == 1 || membership_.state != nullptr,
                              "split: the group does not come from init_process_group()");
  const std::vector<int> members = ranks_of_color(*this, color, key);
  const bool has_peers = color >= 0 && members.size() > 1;
  Socket listener;
  std::string place;
  if (has_peers && members.front() == rank()) {
    const std::string& address = membership_.state->options.endpoint.address;
    listener = listen_at_any_port(address);
    place = pack({address, local_port(listener)});
  }
  place = all_gather_strings(*this, place)[members.front()];
  if (color < 0) return nullptr;
  if (!has_peers) return make_group_of_one({.device = device(), .reason = membership_.reason});

  const ConnectOptions& options = membership_.state->options;
  const Identity identity{
      .rank = static_cast<int>(std::ranges::find(members, rank()) - members.begin()),
      .world_size = static_cast<int>(members.size()),
      .local_rank = std::nullopt,
      .token = options.token};
  const Deadline deadline(options.timeout);
  const WaitNotice notice = occasional_notice(options.on_waiting, identity.rank, deadline);
  const auto [host, port] = unpack<2>(place);
  const std::unique_ptr<Store> store =
      open_tcp_store({host, static_cast<int>(parse_count(port))}, std::move(listener),
                     options.token, deadline, notice);
  HostGroup group = connect_ranks(identity, join_rendezvous(*store, identity, deadline, notice),
                                  *store, options, nullptr, deadline, notice);
  Membership membership = group.group->membership();
  membership.device = device();
  membership.backend = membership_.backend;
  membership.reason = membership_.reason;
  return add_device(std::move(group), membership);
}

}  // namespace lockstep::dist
