#include "rendezvous/socket.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "lockstep/internal/check.h"

namespace lockstep::dist::internal {

using lockstep::internal::last_system_error;

namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

AddressList resolve(const std::string& host, int port, std::string& cause) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  // "localhost" is pinned to one address, so that the server and its clients agree on it.
  const int status = getaddrinfo(host == "localhost" ? "127.0.0.1" : host.c_str(),
                                 std::to_string(port).c_str(), &hints, &found);
  if (status != 0) cause = gai_strerror(status);
  return {found, freeaddrinfo};
}

Socket open_socket(const addrinfo& address) {
  return Socket(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void set_option(const Socket& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof(value));
}

bool wait_for(const Socket& socket, int16_t event, const Deadline& deadline) {
  pollfd request{socket.get(), event, 0};
  do {
    const auto wait = std::min<int64_t>(deadline.remaining().count(), 1000);
    if (poll(&request, 1, static_cast<int>(wait)) > 0) return true;
  } while (!deadline.has_passed());
  return false;
}

bool would_block() {
  return errno == EAGAIN || errno == EINTR;
}

/// The numeric host and port that getsockname or getpeername gives.
std::pair<std::string, std::string> name_of(const Socket& socket, decltype(&getsockname) query) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (query(socket.get(), address, &length) == 0) {
    getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  }
  return {host.data(), port.data()};
}

/// Returns the error number, or 0.
int connect_within(const Socket& socket, const addrinfo& address, const Deadline& deadline) {
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) {
    return errno;
  }
  if (!wait_for(socket, POLLOUT, deadline)) return ETIMEDOUT;
  int error = 0;
  socklen_t length = sizeof(error);
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  // While nobody listens, the kernel may choose the very port for our end and connect it to itself.
  if (error == 0 && name_of(socket, getsockname) == name_of(socket, getpeername)) {
    return ECONNREFUSED;
  }
  return error;
}

}  // namespace

std::string to_string(const HostAndPort& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + address.host + "]" : address.host, address.port);
}

bool is_loopback(const std::string& host) {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24 == 127;
  return host == "localhost" || host == "::1";
}

Socket listen_at(const HostAndPort& address) {
  using Hosts = std::vector<std::string>;
  std::string cause;
  for (const auto& host :
       is_loopback(address.host) ? Hosts{address.host} : Hosts{"::", "0.0.0.0"}) {
    const AddressList found = resolve(host, address.port, cause);
    if (!found) continue;
    Socket listener = open_socket(*found);
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (found->ai_family == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0 &&
        listen(listener.get(), SOMAXCONN) == 0) {
      return listener;
    }
    if (errno == EADDRINUSE) {
      lockstep::internal::reject(
          "rank 0 cannot listen at {}: the port is in use, by another job or another rank 0; "
          "choose a different port",
          to_string(address));
    }
    cause = last_system_error();
  }
  lockstep::internal::reject("rank 0 cannot listen at {}: {}", to_string(address), cause);
}

Socket listen_at_any_port(const std::string& host) {
  std::string cause;
  if (const AddressList found = resolve(host, 0, cause)) {
    Socket listener = open_socket(*found);
    if (bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0 &&
        listen(listener.get(), SOMAXCONN) == 0) {
      return listener;
    }
    cause = last_system_error();
  }
  lockstep::internal::fail("cannot listen at {}: {}", host, cause);
}

bool listens_on_all_interfaces(const Socket& listener) {
  const std::string address = local_address(listener);
  return address == "::" || address == "0.0.0.0";
}

std::string address_of_interface(const std::string& name) {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return {};
  std::array<char, NI_MAXHOST> host{};
  // The first one, as Gloo takes. IPv4 addresses come before the others.
  for (const ifaddrs* next = all; next != nullptr && host[0] == 0; next = next->ifa_next) {
    if (next->ifa_name != name || next->ifa_addr == nullptr) continue;
    const int family = next->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    getnameinfo(next->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  }
  freeifaddrs(all);
  return host.data();
}

Socket try_to_connect(const HostAndPort& address, const Deadline& deadline, std::string& cause) {
  const AddressList found = resolve(address.host, address.port, cause);
  for (const addrinfo* next = found.get(); next != nullptr; next = next->ai_next) {
    Socket connection = open_socket(*next);
    set_option(connection, SOL_SOCKET, SO_REUSEADDR, 1);
    errno = connect_within(connection, *next, deadline);
    if (errno == 0) return connection;
    cause = last_system_error();
  }
  return {};
}

Socket accept_from(const Socket& listener) {
  return Socket(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

std::string local_address(const Socket& socket) {
  constexpr std::string_view ipv4_within_ipv6 = "::ffff:";
  const std::string host = name_of(socket, getsockname).first;
  return host.starts_with(ipv4_within_ipv6) ? host.substr(ipv4_within_ipv6.size()) : host;
}

std::string local_port(const Socket& socket) {
  return name_of(socket, getsockname).second;
}

void send_some(const Socket& socket, std::string& bytes) {
  const ssize_t sent = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent > 0) bytes.erase(0, static_cast<size_t>(sent));
}

bool send_all(const Socket& socket, std::string_view bytes, const Deadline& deadline) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(static_cast<size_t>(sent));
    } else if (!would_block() || !wait_for(socket, POLLOUT, deadline)) {
      return false;
    }
  }
  return true;
}

bool wait_until_readable(const Socket& socket, const Deadline& deadline) {
  return wait_for(socket, POLLIN, deadline);
}

bool receive_some(const Socket& socket, std::string& buffer) {
  std::array<char, 16384> block;
  const ssize_t received = recv(socket.get(), block.data(), block.size(), 0);
  if (received > 0) buffer.append(block.data(), static_cast<size_t>(received));
  return received > 0 || (received < 0 && would_block());
}

}  // namespace lockstep::dist::internal
