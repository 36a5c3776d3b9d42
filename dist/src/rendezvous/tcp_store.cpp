#include <optional>

#include "rendezvous/frames.h"
#include "rendezvous/store_server.h"

namespace lockstep::dist::internal {

using lockstep::internal::fail;

namespace {

/// A client of StoreServer, which documents the protocol.
class TcpStore final : public Store {
 public:
  TcpStore(const HostAndPort& address, bool serve, const Deadline& deadline,
           const WaitNotice& notice)
      : name_(to_string(address)), deadline_(deadline) {
    if (serve) server_.emplace(address);
    const bool goes_round = serve && !is_loopback(address.host);
    connect(goes_round ? HostAndPort{"127.0.0.1", address.port} : address, notice);
    const std::string reply = ask(store_greeting);
    if (!reply.starts_with(store_greeting)) reject_stranger();
    server_address_ = reply.substr(store_greeting.size());
  }

  bool insert(const std::string& key, const std::string& value) override {
    return ask("i" + make_frame(key) + value) == "1";
  }

  std::optional<std::string> find(const std::string& key) override {
    const std::string reply = ask("f" + make_frame(key));
    return reply.starts_with('1') ? std::optional(reply.substr(1)) : std::nullopt;
  }

  std::string own_address() const override { return local_address(socket_); }
  std::string server_address() const override { return server_address_; }

 private:
  void connect(const HostAndPort& address, const WaitNotice& notice) {
    for (std::string cause;; pause_between_polls(deadline_)) {
      socket_ = try_to_connect(address, Deadline(std::min(deadline_.limit(), Seconds(5))), cause);
      if (socket_.is_open()) return;
      const std::string awaited = fmt::format("rank 0 at {} ({})", name_, cause);
      if (deadline_.has_passed()) {
        fail("timed out after {:g} s waiting for {}", deadline_.limit().count(), awaited);
      }
      notice(awaited);
    }
  }

  std::string ask(std::string_view request) {
    // A moment's grace, so that the roll call gets to say who is missing when its time is up.
    const Deadline patience(deadline_.remaining() + Seconds(1));
    std::string inbox;
    for (bool open = send_all(socket_, make_frame(request), patience); open;) {
      if (!wait_until_readable(socket_, patience)) {
        fail("timed out after {:g} s: rank 0 does not answer at {}", deadline_.limit().count(),
             name_);
      }
      open = receive_some(socket_, inbox);
      std::string_view unread = inbox;
      try {
        if (auto reply = take_frame(unread)) return *reply;
      } catch (const Error&) {
        reject_stranger();
      }
    }
    fail("lost the connection to rank 0 at {} before all ranks had met", name_);
  }

  [[noreturn]] void reject_stranger() const {
    lockstep::internal::reject(
        "another program, not rank 0, listens at {}; choose a different port", name_);
  }

  std::string name_;
  Deadline deadline_;
  std::optional<StoreServer> server_;
  Socket socket_;
  std::string server_address_;
};

}  // namespace

std::unique_ptr<Store> open_tcp_store(const HostAndPort& address, bool serve,
                                      const Deadline& deadline, const WaitNotice& notice) {
  return std::make_unique<TcpStore>(address, serve, deadline, notice);
}

}  // namespace lockstep::dist::internal
