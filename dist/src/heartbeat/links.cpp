#include "heartbeat/links.h"

#include <utility>

#include "heartbeat/diagnosis.h"
#include "name_ranks.h"
#include "rendezvous/frames.h"
#include "rendezvous/server.h"
#include "rendezvous/token.h"

namespace lockstep::dist::internal {

using lockstep::internal::fail;

namespace {

/// Where rank 0 publishes its address, its port and a challenge.
const char* const listener_key = "watch";

void keep_waiting(const std::string& awaited, const Deadline& deadline, const WaitNotice& notice) {
  if (deadline.has_passed()) {
    fail("timed out after {:g} s waiting for {} to connect", deadline.limit().count(), awaited);
  }
  notice(awaited + " to connect");
}

std::vector<Link> accept_ranks(const Identity& identity, const std::string& address, Store& store,
                               const Deadline& deadline, const WaitNotice& notice) {
  const Socket listener = listen_at_any_port(address);
  const std::string challenge = make_challenge();
  store.insert(listener_key, pack({address, local_port(listener), challenge}));

  std::vector<Link> links(identity.world_size - 1);
  std::vector<int> missing;
  for (int rank = 1; rank < identity.world_size; ++rank) missing.push_back(rank);
  const auto is_undecided = [&](UntrustedClient& client) {
    if (!receive_some(client.socket, client.inbox)) return false;
    const auto hello = pop_frame(client.inbox, max_untrusted_frame_bytes);
    if (!hello) return true;
    const auto [name, proof] = unpack<2>(*hello);
    const int64_t rank = parse_count(name);
    if (is_proof(proof, identity.token, pack({challenge, name})) && std::erase(missing, rank) > 0) {
      links[rank - 1] = {static_cast<int>(rank), std::move(client.socket), std::move(client.inbox)};
    }
    return false;
  };
  for (std::list<UntrustedClient> clients;; keep_waiting(name_ranks(missing), deadline, notice)) {
    Socket accepted = serve_once(listener, clients, is_undecided);
    if (accepted.is_open()) clients.push_back({std::move(accepted)});
    if (missing.empty()) return links;
  }
}

Socket connect_to_rank_zero(const Identity& identity, Store& store, const Deadline& deadline,
                            const WaitNotice& notice) {
  std::optional<std::string> listener;
  while (!(listener = store.find(listener_key))) {
    keep_waiting("rank 0", deadline, notice);
    pause_between_polls(deadline);
  }
  const auto [host, port, challenge] = unpack<3>(*listener);
  const HostAndPort address{host, static_cast<int>(parse_count(port))};
  const std::string name = std::to_string(identity.rank);
  const std::string hello = pack({name, prove(identity.token, pack({challenge, name}))});

  std::string cause = "it hung up";
  Socket socket = try_to_connect(address, deadline, cause);
  if (!socket.is_open() || !send_all(socket, make_frame(hello), deadline)) {
    fail("rank {} could not connect to rank 0 at {} ({}); {}", identity.rank, to_string(address),
         cause, advice_on_connections);
  }
  return socket;
}

}  // namespace

std::vector<Link> link_to_rank_zero(const Identity& identity, const std::string& address,
                                    Store& store, const Deadline& deadline,
                                    const WaitNotice& notice) {
  if (identity.rank == 0) return accept_ranks(identity, address, store, deadline, notice);
  std::vector<Link> links;
  links.push_back({0, connect_to_rank_zero(identity, store, deadline, notice)});
  return links;
}

}  // namespace lockstep::dist::internal
