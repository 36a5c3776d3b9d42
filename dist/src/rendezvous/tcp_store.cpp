#include <optional>
#include <utility>

#include "rendezvous/frames.h"
#include "rendezvous/store_protocol.h"
#include "rendezvous/store_server.h"
#include "rendezvous/token.h"

namespace lockstep::dist::internal {

using lockstep::internal::fail;

namespace {

std::optional<std::string> value_in(const std::string& answer) {
  return answer.starts_with('1') ? std::optional(answer.substr(1)) : std::nullopt;
}

/// A client of StoreServer.
class TcpStore final : public Store {
 public:
  TcpStore(const HostAndPort& address, Socket listener, const std::string& token, Deadline deadline,
           WaitNotice notice)
      : name_(to_string(address)), deadline_(std::move(deadline)), notice_(std::move(notice)) {
    const bool goes_round = listener.is_open() && listens_on_all_interfaces(listener);
    if (listener.is_open()) server_.emplace(std::move(listener), token);
    connect(goes_round ? HostAndPort{"127.0.0.1", address.port} : address);
    shake_hands(token);
  }

  bool insert(const std::string& key, const std::string& value) override {
    return ask("i" + pack({key, value})) == "1";
  }

  std::optional<std::string> find(const std::string& key) override {
    return value_in(ask("f" + pack({key})));
  }

  std::vector<std::optional<std::string>> find_each(std::span<const std::string> keys) override {
    std::vector<std::optional<std::string>> values;
    while (values.size() < keys.size()) {
      std::string request = "m";
      for (const std::string& key : keys.subspan(values.size())) request += make_frame(key);
      const std::string reply = ask(request);
      std::string_view unread = reply;
      do {
        values.push_back(value_in(take_record<1>(unread)[0]));
      } while (!unread.empty() && values.size() < keys.size());
    }
    return values;
  }

  std::string own_address() const override { return local_address(socket_); }
  std::string server_address() const override { return server_address_; }

 private:
  void connect(const HostAndPort& address) {
    for (std::string cause;; pause_between_polls(deadline_)) {
      socket_ = try_to_connect(address, Deadline(std::min(deadline_.limit(), Seconds(5))), cause);
      if (socket_.is_open()) return;
      const std::string awaited = fmt::format("rank 0 at {} ({})", name_, cause);
      if (deadline_.has_passed()) {
        fail("timed out after {:g} s waiting for {}", deadline_.limit().count(), awaited);
      }
      notice_(awaited);
    }
  }

  void shake_hands(const std::string& token) {
    const std::string greeting = ask(store_greeting);
    if (!version_in_greeting(greeting)) reject_foreign_server();
    require_our_version(greeting, "rank 0 at " + name_);
    const auto [challenge, address] = unpack<2>(greeting.substr(store_greeting.size()));
    server_address_ = address;

    const std::string own = make_challenge();
    const std::string reply = ask(pack({prove(token, StoreSession::client_task(challenge)), own}));
    if (!reply.starts_with('1') ||
        !is_proof(reply.substr(1), token, StoreSession::server_task(own))) {
      reject_token(token, "rank 0 at " + name_);
    }
  }

  std::string ask(std::string_view request) {
    // A moment's grace, so that join_rendezvous gets to say who is missing when its time is up.
    const Deadline patience(deadline_.remaining() + Seconds(1));
    std::string inbox;
    for (bool open = send_all(socket_, make_frame(request), patience); open;) {
      while (!wait_until_readable(socket_, Deadline(Seconds(1)))) {
        const std::string awaited = fmt::format(
            "rank 0 at {} (no answer: it is frozen, or another program has the port)", name_);
        if (patience.has_passed()) {
          fail("timed out after {:g} s waiting for {}", deadline_.limit().count(), awaited);
        }
        notice_(awaited);
      }
      open = receive_some(socket_, inbox);
      try {
        if (auto reply = pop_frame(inbox)) return *reply;
      } catch (const Error&) {
        reject_foreign_server();
      }
    }
    if (server_address_.empty()) {
      fail("lost the connection to rank 0 at {} unanswered; another program may have the port",
           name_);
    }
    throw StoreLost("lost the connection to rank 0 at " + name_ + " before all ranks had met");
  }

  [[noreturn]] void reject_foreign_server() const {
    lockstep::internal::reject(
        "another program, not rank 0, listens at {}; choose a different port", name_);
  }

  std::string name_;
  Deadline deadline_;
  WaitNotice notice_;
  std::optional<StoreServer> server_;
  Socket socket_;
  std::string server_address_;
};

}  // namespace

std::unique_ptr<Store> open_tcp_store(const HostAndPort& address, Socket listener,
                                      const std::string& token, const Deadline& deadline,
                                      const WaitNotice& notice) {
  return std::make_unique<TcpStore>(address, std::move(listener), token, deadline, notice);
}

}  // namespace lockstep::dist::internal
