#include "rendezvous/store_server.h"

#include <utility>

#include <poll.h>
#include <sys/socket.h>

#include "rendezvous/frames.h"

namespace lockstep::dist::internal {

using lockstep::internal::require;

StoreServer::StoreServer(const HostAndPort& address)
    : listener_(listen_at(address)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void StoreServer::serve(const std::stop_token& stop) {
  const std::stop_callback wake_poll(stop, [&] { shutdown(listener_.get(), SHUT_RDWR); });
  while (!stop.stop_requested()) {
    std::vector<pollfd> sockets = {{listener_.get(), POLLIN, 0}};
    for (const Client& client : clients_) sockets.push_back({client.socket.get(), POLLIN, 0});
    poll(sockets.data(), sockets.size(), 100);

    auto polled = sockets.begin() + 1;
    for (auto client = clients_.begin(); client != clients_.end(); ++polled) {
      if (polled->revents == 0 || serve_client(*client)) {
        ++client;
        continue;
      }
      // A rank that is stopped while it waits for the others can then be started again.
      for (const std::string& key : client->keys) table_.erase(key);
      client = clients_.erase(client);
    }
    if (sockets.front().revents == 0) continue;
    if (Socket socket = accept_from(listener_); socket.is_open()) {
      clients_.push_back({std::move(socket)});
    }
  }
}

/// False if the client has left, or is not one of ours.
bool StoreServer::serve_client(Client& client) {
  if (!receive_some(client.socket, client.inbox)) return false;
  std::string_view unread = client.inbox;
  try {
    while (const auto request = take_frame(unread)) {
      const std::string reply = make_frame(answer(client, *request));
      if (!send_all(client.socket, reply, Deadline(Seconds(1)))) return false;
    }
  } catch (const Error&) {
    return false;
  }
  client.inbox.erase(0, client.inbox.size() - unread.size());
  return true;
}

std::string StoreServer::answer(Client& client, std::string_view request) {
  if (!std::exchange(client.has_greeted, true)) {
    require(request == store_greeting, "not a greeting");
    return std::string(store_greeting) + local_address(client.socket);
  }
  const bool inserts = request.starts_with('i');
  require(inserts || request.starts_with('f'), "not a request");
  request.remove_prefix(1);
  const std::string key = take_frame(request).value_or("");
  if (!inserts) return table_.contains(key) ? "1" + table_[key] : "0";
  if (!table_.emplace(key, request).second) return "0";
  client.keys.push_back(key);
  return "1";
}

}  // namespace lockstep::dist::internal
