#include "transport/gloo_pairs.h"

#include <algorithm>
#include <cerrno>
#include <list>
#include <numeric>
#include <utility>

#include <gloo/transport/pair.h>
#include <gloo/transport/tcp/device.h>
#include <sys/socket.h>

#include "lockstep/internal/check.h"

#include "heartbeat/diagnosis.h"
#include "name_ranks.h"
#include "rendezvous/frames.h"
#include "rendezvous/token.h"

namespace lockstep::dist::internal {

using lockstep::internal::fail;
using namespace std::chrono_literals;

namespace {

std::shared_ptr<gloo::transport::Device> open_device(const Endpoint& endpoint) {
  gloo::transport::tcp::attr attributes;
  attributes.iface = endpoint.interface;
  if (endpoint.interface.empty()) attributes.hostname = endpoint.address;
  try {
    return gloo::transport::tcp::CreateDevice(attributes);
  } catch (const std::exception& cause) {
    fail("cannot listen at {}: {}", endpoint.address, cause.what());
  }
}

void require_patience(const Deadline& deadline, const std::stop_token& abort) {
  if (abort.stop_requested()) fail("the process group was closed");
  if (deadline.has_passed()) fail("no answer within {:g} s", deadline.limit().count());
}

/// In short attempts, so that an abort is noticed.
Socket connect_patiently(const HostAndPort& address, const Deadline& deadline,
                         const std::stop_token& abort) {
  for (std::string cause;; require_patience(deadline, abort)) {
    const Deadline attempt(std::min<Seconds>(deadline.remaining(), 5s));
    Socket socket = try_to_connect(address, attempt, cause);
    if (socket.is_open()) return socket;
    if (!attempt.has_passed()) throw Error(cause);
  }
}

}  // namespace

GlooPairs::GlooPairs(int rank, int world_size, ConnectOptions options)
    : rank_(rank),
      options_(std::move(options)),
      device_(open_device(options_.endpoint)),
      listener_(listen_at_any_port(options_.endpoint.address)),
      challenge_(make_challenge()),
      peers_(world_size),
      server_([this](const std::stop_token& stop) { serve(stop); }) {}

void GlooPairs::learn_ports(Store& store, const Deadline& deadline,
                            const std::stop_token& failure) {
  store.insert(key_of_rank("port", rank_),
               pack({options_.endpoint.address, local_port(listener_), challenge_}));
  std::vector<int> missing(peers_.size());
  std::iota(missing.begin(), missing.end(), 0);
  for (;; pause_between_polls(deadline)) {
    for (const auto& [rank, record] : find_for_ranks(store, "port", missing)) {
      const auto [host, port, challenge] = unpack<3>(record);
      peers_[rank].listener = {host, static_cast<int>(parse_count(port))};
      peers_[rank].challenge = challenge;
    }
    std::erase_if(missing, [&](int rank) { return !peers_[rank].challenge.empty(); });
    if (missing.empty()) return;
    if (failure.stop_requested()) fail("the process group was closed");
    if (deadline.has_passed()) {
      fail("timed out after {:g} s waiting for {} to connect", deadline.limit().count(),
           name_ranks(missing));
    }
  }
}

gloo::transport::Context& GlooPairs::context_for(int peer, const Deadline& deadline,
                                                 const std::stop_token& abort) {
  try {
    if (!peers_[peer].is_connected) connect(peer, ask_for_address(peer, deadline, abort));
  } catch (const std::exception& cause) {  // Newer versions throw more than gloo::Exception.
    if (abort.stop_requested()) throw;
    fail("there is no connection {}; {} ({})", name_connection(peer), advice_on_connections,
         cause.what());
  }
  return *peers_[peer].context;
}

std::string GlooPairs::name_connection(int peer) const {
  const auto [first, second] = std::minmax(rank_, peer);
  return fmt::format("between rank {} at {} and rank {} at {}", first, peers_[first].listener.host,
                     second, peers_[second].listener.host);
}

const std::string& GlooPairs::own_address(int peer) {
  Peer& other = peers_[peer];
  std::call_once(other.has_context, [&] {
    other.context = device_->createContext(rank_, static_cast<int>(peers_.size()));
    // Gloo waits five times this for a connection, which both ends begin at the same moment. Its
    // later waits get our own deadlines.
    const Seconds limit = std::clamp<Seconds>(options_.timeout, 1s, 1min);
    other.context->setTimeout(std::chrono::ceil<std::chrono::milliseconds>(limit / 5));
    const std::vector<char> address = other.context->createPair(peer)->address().bytes();
    other.own_address.assign(address.begin(), address.end());
  });
  return other.own_address;
}

/// The request is a record of our rank, our address and a proof. The reply is the peer's address.
std::string GlooPairs::ask_for_address(int peer, const Deadline& deadline,
                                       const std::stop_token& abort) {
  const std::string name = std::to_string(rank_);
  const std::string& own = own_address(peer);
  const std::string proof = prove(options_.token, pack({peers_[peer].challenge, name, own}));
  const Socket socket = connect_patiently(peers_[peer].listener, deadline, abort);
  std::string inbox;
  for (bool is_open = send_all(socket, make_frame(pack({name, own, proof})), deadline); is_open;) {
    while (!wait_until_readable(socket, Deadline(beat))) require_patience(deadline, abort);
    is_open = receive_some(socket, inbox);
    if (auto address = pop_frame(inbox, max_untrusted_frame_bytes)) return *address;
  }
  throw Error("it hung up");
}

/// If both ranks have asked at once, each gets here twice, with the same address.
void GlooPairs::connect(int peer, const std::string& address) {
  lockstep::internal::require(
      address.size() == own_address(peer).size(),
      "their versions of Gloo cannot talk to each other; build both with one");
  Peer& other = peers_[peer];
  const std::scoped_lock lock(other.connecting);
  if (other.is_connected) return;
  other.context->getPair(peer)->connect({address.begin(), address.end()});
  other.is_connected = true;
}

void GlooPairs::serve(const std::stop_token& stop) {
  const std::stop_callback wake_poll(stop, [&] { shutdown(listener_.get(), SHUT_RDWR); });
  const auto stays = [this](UntrustedClient& client) { return awaits_request(client); };
  for (std::list<UntrustedClient> clients; !stop.stop_requested();) {
    Socket accepted = serve_once(listener_, clients, stays);
    if (accepted.is_open()) clients.push_back({std::move(accepted)});
  }
}

/// Answers the request once it is whole.
bool GlooPairs::awaits_request(UntrustedClient& client) {
  if (!receive_some(client.socket, client.inbox)) return false;
  const auto request = pop_frame(client.inbox, max_untrusted_frame_bytes);
  if (!request) return true;
  const auto [name, address, proof] = unpack<3>(*request);
  if (!is_proof(proof, options_.token, pack({challenge_, name, address}))) return false;
  const int64_t peer = parse_count(name);
  if (peer >= std::ssize(peers_) || peer == rank_) return false;
  try {
    if (send_all(client.socket, make_frame(own_address(static_cast<int>(peer))), Deadline(1s)))
      connect(static_cast<int>(peer), address);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the rank that asked says so.
  }
  return false;
}

}  // namespace lockstep::dist::internal
