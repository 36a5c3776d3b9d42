#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "lockstep/dist/process_group.h"

#include "rendezvous/store.h"
#include "transport/transport.h"

namespace lockstep::dist::internal {

/// Where Gloo listens for its peers: on the interface if one is named, else at the address.
struct GlooEndpoint {
  std::string address{};
  std::string interface{};
};

/// Connects this rank to every other over TCP. They learn each other's ports from `store`.
/// It stops waiting for that on `failure`.
std::unique_ptr<Transport> connect_gloo(const Membership& membership, const GlooEndpoint& endpoint,
                                        Store& store, const Deadline& deadline,
                                        const std::stop_token& failure);

}  // namespace lockstep::dist::internal
