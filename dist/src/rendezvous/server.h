#pragma once

#include <algorithm>
#include <cerrno>
#include <list>
#include <string>
#include <vector>

#include <poll.h>

#include "lockstep/tensor/error.h"

#include "rendezvous/socket.h"

namespace lockstep::dist::internal {

/// Beyond this many connections that have not proved themselves, the oldest one is dropped.
constexpr int most_untrusted_clients = 256;

/// A connection that has yet to say which rank it is.
struct UntrustedClient {
  static bool is_trusted() { return false; }

  Socket socket;
  std::string inbox{};
};

/// One round of a server that no client can hold up. It waits a moment for news, calls
/// serve(client) for each client that has some, and drops those for which that returns false or
/// throws. Returns a new connection, if there is one. A Client has a `socket` and is_trusted().
template <typename Client, typename Serve>
Socket serve_once(const Socket& listener, std::list<Client>& clients, const Serve& serve) {
  std::vector<pollfd> sockets = {{listener.get(), POLLIN, 0}};
  for (const Client& client : clients) sockets.push_back({client.socket.get(), POLLIN, 0});
  poll(sockets.data(), sockets.size(), 100);

  const auto stays = [&](Client& client) {
    try {
      return serve(client);
    } catch (const Error&) {
      return false;
    }
  };
  auto polled = sockets.begin() + 1;
  for (auto client = clients.begin(); client != clients.end(); ++polled) {
    client = polled->revents == 0 || stays(*client) ? std::next(client) : clients.erase(client);
  }
  if (sockets.front().revents == 0) return {};

  Socket accepted = accept_from(listener);
  const bool lacks_descriptors = !accepted.is_open() && (errno == EMFILE || errno == ENFILE);
  const auto is_untrusted = [](const Client& client) { return !client.is_trusted(); };
  if (std::ranges::count_if(clients, is_untrusted) >=
      (lacks_descriptors ? 1 : most_untrusted_clients)) {
    clients.erase(std::ranges::find_if(clients, is_untrusted));
  } else if (lacks_descriptors) {
    poll(nullptr, 0, 100);
  }
  return accepted;
}

}  // namespace lockstep::dist::internal
