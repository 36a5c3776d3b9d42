#pragma once

#include <string>
#include <thread>

#include "rendezvous/socket.h"

namespace lockstep::dist::internal {

/// The table behind a TCP store, served by a thread of rank 0. StoreSession has the protocol.
class StoreServer {
 public:
  StoreServer(Socket listener, std::string token);

 private:
  void serve(const std::stop_token& stop) const;

  Socket listener_;
  std::string token_;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace lockstep::dist::internal
