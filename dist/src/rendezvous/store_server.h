#pragma once

#include <list>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "rendezvous/socket.h"

namespace lockstep::dist::internal {

/// The table behind a TCP store, served by a thread of rank 0.
///
/// Each request is a frame, and gets one frame in reply. The first is the greeting, to which the
/// reply is the greeting and the address that was reached. Then, with the key in a frame of its
/// own:
///
///     'i' key value  ->  "1" if it was inserted, or "0"
///     'f' key        ->  "1" value, or "0"
class StoreServer {
 public:
  explicit StoreServer(const HostAndPort& address);

 private:
  struct Client {
    Socket socket;
    std::string inbox{};
    bool has_greeted = false;
    std::vector<std::string> keys{};
  };

  void serve(const std::stop_token& stop);
  bool serve_client(Client& client);
  std::string answer(Client& client, std::string_view request);

  Socket listener_;
  std::list<Client> clients_;
  std::map<std::string, std::string> table_;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace lockstep::dist::internal
