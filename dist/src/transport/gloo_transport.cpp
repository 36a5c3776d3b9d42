#include "transport/gloo_transport.h"

#include <algorithm>
#include <csignal>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>

#include "lockstep/internal/check.h"

namespace lockstep::dist::internal {

using gloo::transport::UnboundBuffer;
using lockstep::internal::fail;
using namespace std::chrono_literals;

namespace {

/// Our store, as Gloo's rendezvous wants to see it.
class StoreAdapter final : public gloo::rendezvous::Store {
 public:
  StoreAdapter(internal::Store& store, const Deadline& deadline, std::stop_token failure)
      : store_(store), deadline_(deadline), failure_(std::move(failure)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    store_.insert("gloo/" + key, {data.begin(), data.end()});
  }

  std::vector<char> get(const std::string& key) override {
    peer_ = key.substr(key.find_last_not_of("0123456789") + 1);
    for (;; pause_between_polls(deadline_)) {
      if (const auto value = store_.find("gloo/" + key)) return {value->begin(), value->end()};
      if (failure_.stop_requested()) fail("the process group was closed");
      if (deadline_.has_passed()) {
        fail("timed out after {:g} s waiting for rank {} to connect", deadline_.limit().count(),
             peer_);
      }
    }
  }

  /// Gloo's keys end in a rank, and it looks up each peer just before it connects to it.
  const std::string& latest_peer() const { return peer_; }

  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  internal::Store& store_;
  const Deadline& deadline_;
  std::stop_token failure_;
  std::string peer_;
};

/// Gloo's connections, and the buffers that abort() has to wake. Transfers keep it alive.
struct Mesh {
  explicit Mesh(const Membership& membership) : context(membership.rank, membership.size) {}

  gloo::rendezvous::Context context;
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
        buffer_(mesh_->context.createUnboundBuffer(message.bytes.data(), message.bytes.size())) {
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

}  // namespace

std::unique_ptr<Transport> connect_gloo(const Membership& membership, const GlooEndpoint& endpoint,
                                        Store& store, const Deadline& deadline,
                                        const std::stop_token& failure) {
  ignore_sigpipe();
  auto device = open_device(endpoint);
  auto mesh = std::make_shared<Mesh>(membership);
  StoreAdapter adapter(store, deadline, failure);
  // Gloo waits five times its timeout for a connection. Its later waits get our own deadlines.
  mesh->context.setTimeout(std::max<std::chrono::milliseconds>(deadline.remaining(), 1s) / 5);
  try {
    mesh->context.connectFullMesh(adapter, device);
  } catch (const gloo::Exception& cause) {
    fail(
        "rank {} could not connect to rank {}; ranks must reach each other on any TCP port, so "
        "check firewalls and GLOO_SOCKET_IFNAME ({})",
        membership.rank, adapter.latest_peer(), cause.what());
  }
  return std::make_unique<GlooTransport>(std::move(mesh));
}

}  // namespace lockstep::dist::internal
