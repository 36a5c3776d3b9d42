#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include <gloo/transport/context.h>
#include <gloo/transport/device.h>

#include "group_state.h"
#include "rendezvous/server.h"

namespace lockstep::dist::internal {

/// Gloo's connections to the other ranks, each made when it is first needed.
///
/// Gloo connects a pair once both ends have the other's address. So each rank listens on a port of
/// its own, where a thread trades addresses with any rank that proves the token.
class GlooPairs {
 public:
  GlooPairs(int rank, int world_size, ConnectOptions options);

  /// Publishes this rank's port, and waits for those of all others, or for the group's failure.
  void learn_ports(Store& store, const Deadline& deadline, const std::stop_token& failure);

  /// Connects if need be, and throws an Error that names both ends if that fails.
  gloo::transport::Context& context_for(int peer, const Deadline& deadline,
                                        const std::stop_token& abort);

  /// Such as "between rank 1 at 10.0.0.2 and rank 2 at 10.0.0.3", in the same words at both ends.
  std::string name_connection(int peer) const;

 private:
  struct Peer {
    HostAndPort listener;
    std::string challenge;

    std::once_flag has_context;
    /// One for each peer. A write to a lost one holds its context's lock until Gloo's thread has
    /// done a round, and with a shared context that thread could be waiting for the lock.
    std::shared_ptr<gloo::transport::Context> context;
    std::string own_address;  ///< Of our end of the pair.
    std::mutex connecting;
    std::atomic<bool> is_connected = false;
  };

  const std::string& own_address(int peer);
  std::string ask_for_address(int peer, const Deadline& deadline, const std::stop_token& abort);
  void connect(int peer, const std::string& address);
  void serve(const std::stop_token& stop);
  bool awaits_request(UntrustedClient& client);

  int rank_;
  ConnectOptions options_;
  std::shared_ptr<gloo::transport::Device> device_;
  Socket listener_;
  std::string challenge_;
  std::vector<Peer> peers_;
  std::jthread server_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace lockstep::dist::internal
