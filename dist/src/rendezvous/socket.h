#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/internal/files.h"

#include "rendezvous/store.h"

/// Non-blocking TCP sockets, with a deadline on every wait.
namespace lockstep::dist::internal {

using Socket = lockstep::internal::FileDescriptor;

std::string to_string(const HostAndPort& address);

/// Whether `host` is "localhost" or a loopback address. A name that resolves to one is not.
bool is_loopback(const std::string& host);

/// Listens on loopback alone if the host is loopback, and else on all interfaces.
Socket listen_at(const HostAndPort& address);

/// Listens at that numeric address alone, on a port that the system chooses.
Socket listen_at_any_port(const std::string& host);

bool listens_on_all_interfaces(const Socket& listener);

/// The numeric address of a network interface. Empty if it has none.
std::string address_of_interface(const std::string& name);

/// One attempt. If it fails, the socket is closed and `cause` says why.
Socket try_to_connect(const HostAndPort& address, const Deadline& deadline, std::string& cause);

/// Closed if nobody is waiting.
Socket accept_from(const Socket& listener);

/// The numeric address of this end.
std::string local_address(const Socket& socket);
std::string local_port(const Socket& socket);

/// Sends as much as there is room for, and removes that from `bytes`.
void send_some(const Socket& socket, std::string& bytes);

/// False if the connection is closed, or the deadline passes.
bool send_all(const Socket& socket, std::string_view bytes, const Deadline& deadline);

/// False if the deadline passes first.
bool wait_until_readable(const Socket& socket, const Deadline& deadline);

/// Appends some of what has arrived, if anything. False if the connection is closed.
bool receive_some(const Socket& socket, std::string& buffer);

}  // namespace lockstep::dist::internal
