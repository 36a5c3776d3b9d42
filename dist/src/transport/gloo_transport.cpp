#include "transport/gloo_transport.h"

#include <algorithm>
#include <atomic>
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

#include "rendezvous/frames.h"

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
  /// Their waits return early, and may be taken up again.
  void wake_transfers() {
    const std::scoped_lock lock(mutex);
    for (UnboundBuffer* buffer : buffers) {
      buffer->abortWaitSend();
      buffer->abortWaitRecv();
    }
  }

  Contexts contexts;
  std::mutex mutex;
  std::set<UnboundBuffer*> buffers;
  std::atomic<bool> aborted = false;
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
      // Once Gloo's own timeout has passed, the connection is lost for good.
      while (!(direction_ == Direction::send ? buffer_->waitSend(deadline.remaining())
                                             : buffer_->waitRecv(deadline.remaining()))) {
        if (mesh_->aborted) fail("the process group was closed");
      }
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

  void refresh_deadlines() override { mesh_->wake_transfers(); }

  void abort() override {
    mesh_->aborted = true;
    mesh_->wake_transfers();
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

/// In the same words at both ends.
std::string name_connection(const std::pair<int, std::string>& one,
                            const std::pair<int, std::string>& other) {
  const auto [first, second] = std::minmax(one, other);
  return fmt::format("between rank {} at {} and rank {} at {}", first.first, first.second,
                     second.first, second.second);
}

/// `addresses` are all those of the peer's ends.
void connect_pair(gloo::transport::Context& context, int peer, const std::string& addresses,
                  const std::string& connection) {
  const int64_t size = std::ssize(addresses) / (context.size - 1);
  const auto ours = addresses.begin() + size * (context.rank - (peer < context.rank ? 1 : 0));
  try {
    context.getPair(peer)->connect({ours, ours + size});
  } catch (const std::exception& cause) {  // Newer versions throw more than gloo::Exception.
    fail("there is no connection {}; {} ({})", connection, advice_on_connections, cause.what());
  }
}

}  // namespace

// Gloo's own rendezvous differs between its versions, and does not say which peer it failed at.
std::unique_ptr<Transport> connect_gloo(const Membership& membership, const GlooEndpoint& endpoint,
                                        Store& store, const Deadline& deadline,
                                        HeartbeatMonitor& monitor) {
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
  store.insert(addresses_key(membership.rank), pack({endpoint.address, own}));
  for (const auto& [peer, context] : mesh->contexts) {
    const auto [host, theirs] =
        unpack<2>(wait_for_addresses(store, peer, deadline, monitor.failure()));
    if (theirs.size() != own.size()) {
      lockstep::internal::reject(
          "ranks {} and {} have versions of Gloo that cannot talk to each other; build both with "
          "one",
          membership.rank, peer);
    }
    const std::string connection =
        name_connection({membership.rank, endpoint.address}, {peer, host});
    monitor.set_connection(connection);
    try {
      connect_pair(*context, peer, theirs, connection);
    } catch (const Error& error) {
      // While the other connections are open, or their loss would be taken for the cause.
      throw Error(monitor.explain(error.what(), "the start", deadline));
    }
  }
  monitor.set_connection("");
  return std::make_unique<GlooTransport>(std::move(mesh));
}

}  // namespace lockstep::dist::internal
