#include "rendezvous/store_server.h"

#include <utility>

#include <sys/socket.h>

#include "rendezvous/server.h"
#include "rendezvous/store_protocol.h"
#include "rendezvous/token.h"

namespace lockstep::dist::internal {
namespace {

struct Client {
  Client(Socket connection, Table& table, const std::string& token)
      : socket(std::move(connection)),
        session(table, token, make_challenge(), local_address(socket)) {}

  bool is_trusted() const { return session.is_trusted(); }

  Socket socket;
  StoreSession session;
};

bool answer(Client& client) {
  std::string bytes;
  return receive_some(client.socket, bytes) &&
         send_all(client.socket, client.session.receive(bytes), Deadline(Seconds(1)));
}

}  // namespace

StoreServer::StoreServer(Socket listener, std::string token)
    : listener_(std::move(listener)),
      token_(std::move(token)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void StoreServer::serve(const std::stop_token& stop) const {
  const std::stop_callback wake_poll(stop, [&] { shutdown(listener_.get(), SHUT_RDWR); });
  Table table;
  std::list<Client> clients;
  while (!stop.stop_requested()) {
    Socket accepted = serve_once(listener_, clients, answer);
    if (accepted.is_open()) clients.emplace_back(std::move(accepted), table, token_);
  }
}

}  // namespace lockstep::dist::internal
