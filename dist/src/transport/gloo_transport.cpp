#include "transport/gloo_transport.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include <gloo/common/error.h>
#include <gloo/transport/context.h>
#include <gloo/transport/pair.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>

#include "lockstep/internal/check.h"

namespace lockstep::dist::internal {

using gloo::transport::UnboundBuffer;
using lockstep::internal::fail;
using namespace std::chrono_literals;

namespace {

/// One for each other rank. A write to a lost peer holds its context's lock until Gloo's thread has
/// done a round, and with a shared context that thread could be waiting for the lock.
using Contexts = std::map<int, std::shared_ptr<gloo::transport::Context>>;

/// Gloo's connections, and the buffers that abort() has to wake. Transfers keep it alive.
struct Mesh {
  Contexts contexts;
  std::mutex mutex;
  std::set<UnboundBuffer*> buffers;
  bool aborted = false;
};

enum class Direction { send, receive };

class GlooTransfer final : public Transfer {
 public:
  GlooTransfer(std::shared_ptr<Mesh> mesh, Direction direction, Channel channel,
               const Message& message)
      : mesh_(std::move(mesh)),
        direction_(direction),
        peer_(message.peer),
        buffer_(mesh_->contexts.at(peer_)->createUnboundBuffer(message.bytes.data(),
                                                               message.bytes.size())) {
    const std::scoped_lock lock(mesh_->mutex);
    if (mesh_->aborted) fail("the process group was closed");
    const auto slot = static_cast<uint64_t>(channel);
    try {
      direction == Direction::send ? buffer_->send(peer_, slot) : buffer_->recv(peer_, slot);
    } catch (const gloo::Exception&) {
      fail("lost the connection to rank {}", peer_);
    }
    mesh_->buffers.insert(buffer_.get());
  }
  GlooTransfer(const GlooTransfer&) = delete;
  GlooTransfer& operator=(const GlooTransfer&) = delete;
  ~GlooTransfer() override {
    const std::scoped_lock lock(mesh_->mutex);
    mesh_->buffers.erase(buffer_.get());
  }

  void wait(const Deadline& deadline) override {
    try {
      const bool completed = direction_ == Direction::send
                                 ? buffer_->waitSend(deadline.remaining())
                                 : buffer_->waitRecv(deadline.remaining());
      if (!completed) fail("the process group was closed");
    } catch (const gloo::Exception&) {
      if (!deadline.has_passed()) fail("lost the connection to rank {}", peer_);
      fail("timed out after {:g} s waiting for rank {}", deadline.limit().count(), peer_);
    }
  }

 private:
  std::shared_ptr<Mesh> mesh_;
  Direction direction_;
  int peer_;
  std::unique_ptr<UnboundBuffer> buffer_;
};

class GlooTransport final : public Transport {
 public:
  explicit GlooTransport(std::shared_ptr<Mesh> mesh) : mesh_(std::move(mesh)) {}

  std::unique_ptr<Transfer> send(Channel channel, const Message& message) override {
    return std::make_unique<GlooTransfer>(mesh_, Direction::send, channel, message);
  }

  std::unique_ptr<Transfer> receive(Channel channel, const Message& message) override {
    return std::make_unique<GlooTransfer>(mesh_, Direction::receive, channel, message);
  }

  void abort() override {
    const std::scoped_lock lock(mesh_->mutex);
    mesh_->aborted = true;
    for (UnboundBuffer* buffer : mesh_->buffers) {
      buffer->abortWaitSend();
      buffer->abortWaitRecv();
    }
  }

 private:
  std::shared_ptr<Mesh> mesh_;
};

/// Gloo writes to its sockets without MSG_NOSIGNAL, so a lost peer would kill us without a word.
void ignore_sigpipe() {
  struct sigaction current{};
  sigaction(SIGPIPE, nullptr, &current);
  if (current.sa_handler == SIG_DFL) std::signal(SIGPIPE, SIG_IGN);
}

std::shared_ptr<gloo::transport::Device> open_device(const GlooEndpoint& endpoint) {
  gloo::transport::tcp::attr attributes;
  attributes.iface = endpoint.interface;
  if (endpoint.interface.empty()) attributes.hostname = endpoint.address;
  try {
    return gloo::transport::tcp::CreateDevice(attributes);
  } catch (const std::exception& cause) {
    fail("cannot listen at {}: {}", endpoint.address, cause.what());
  }
}

std::string addresses_key(int rank) {
  return fmt::format("gloo/{}", rank);
}

/// Makes our end of the connection to each other rank. Returns their addresses, one after another.
std::string create_pairs(const Contexts& contexts) {
  std::string addresses;
  for (const auto& [peer, context] : contexts) {
    const std::vector<char> address = context->createPair(peer)->address().bytes();
    addresses.append(address.begin(), address.end());
  }
  return addresses;
}

std::string wait_for_addresses(Store& store, int peer, const Deadline& deadline,
                               const std::stop_token& failure) {
  for (;; pause_between_polls(deadline)) {
    if (const auto addresses = store.find(addresses_key(peer))) return *addresses;
    if (failure.stop_requested()) fail("the process group was closed");
    if (deadline.has_passed()) {
      fail("timed out after {:g} s waiting for rank {} to connect", deadline.limit().count(), peer);
    }
  }
}

/// `addresses` are all those of the peer's ends.
void connect_pair(gloo::transport::Context& context, int peer, const std::string& addresses) {
  const int64_t size = std::ssize(addresses) / (context.size - 1);
  const auto ours = addresses.begin() + size * (context.rank - (peer < context.rank ? 1 : 0));
  try {
    context.getPair(peer)->connect({ours, ours + size});
  } catch (const gloo::Exception& cause) {
    fail(
        "rank {} could not connect to rank {}; ranks must reach each other on any TCP port, so "
        "check firewalls and GLOO_SOCKET_IFNAME ({})",
        context.rank, peer, cause.what());
  }
}

}  // namespace

// Gloo's own rendezvous differs between its versions, and does not say which peer it failed at.
std::unique_ptr<Transport> connect_gloo(const Membership& membership, const GlooEndpoint& endpoint,
                                        Store& store, const Deadline& deadline,
                                        const std::stop_token& failure) {
  ignore_sigpipe();
  auto mesh = std::make_shared<Mesh>();
  const auto device = open_device(endpoint);
  for (int peer = 0; peer < membership.size; ++peer) {
    if (peer == membership.rank) continue;
    const auto context = device->createContext(membership.rank, membership.size);
    // Gloo waits five times its timeout for a connection. Its later waits get our own deadlines.
    context->setTimeout(std::max<std::chrono::milliseconds>(deadline.remaining(), 1s) / 5);
    mesh->contexts[peer] = context;
  }
  const std::string own = create_pairs(mesh->contexts);
  store.insert(addresses_key(membership.rank), own);
  for (const auto& [peer, context] : mesh->contexts) {
    const std::string theirs = wait_for_addresses(store, peer, deadline, failure);
    if (theirs.size() != own.size()) {
      lockstep::internal::reject(
          "ranks {} and {} have versions of Gloo that cannot talk to each other; build both with "
          "one",
          membership.rank, peer);
    }
    connect_pair(*context, peer, theirs);
  }
  return std::make_unique<GlooTransport>(std::move(mesh));
}

}  // namespace lockstep::dist::internal
