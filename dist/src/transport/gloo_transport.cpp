#include "transport/gloo_transport.h"

#include <csignal>
#include <mutex>
#include <set>
#include <stop_token>
#include <utility>

#include <gloo/common/error.h>
#include <gloo/transport/unbound_buffer.h>

#include "lockstep/internal/check.h"

#include "transport/gloo_pairs.h"

namespace lockstep::dist::internal {

using gloo::transport::UnboundBuffer;
using lockstep::internal::fail;

namespace {

/// Gloo's connections, and the buffers that abort() has to wake. Transfers keep it alive.
struct Mesh {
  explicit Mesh(const Membership& self)
      : pairs(self.rank, self.size, self.state->options), timeout(self.state->options.timeout) {}

  std::unique_ptr<UnboundBuffer> buffer_for(const Message& message) {
    return pairs.context_for(message.peer, Deadline(timeout), abort.get_token())
        .createUnboundBuffer(message.bytes.data(), message.bytes.size());
  }

  /// Their waits return early, and may be taken up again.
  void wake_transfers() {
    const std::scoped_lock lock(mutex);
    for (UnboundBuffer* buffer : buffers) {
      buffer->abortWaitSend();
      buffer->abortWaitRecv();
    }
  }

  GlooPairs pairs;
  Seconds timeout;
  std::mutex mutex;
  std::set<UnboundBuffer*> buffers;
  std::stop_source abort;
};

enum class Direction { send, receive };

class GlooTransfer final : public Transfer {
 public:
  GlooTransfer(std::shared_ptr<Mesh> mesh, Direction direction, Channel channel,
               const Message& message)
      : mesh_(std::move(mesh)),
        direction_(direction),
        peer_(message.peer),
        buffer_(mesh_->buffer_for(message)) {
    const std::scoped_lock lock(mesh_->mutex);
    if (mesh_->abort.stop_requested()) fail("the process group was closed");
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
        if (mesh_->abort.stop_requested()) fail("the process group was closed");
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
    mesh_->abort.request_stop();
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

}  // namespace

// Gloo's own rendezvous differs between its versions, and does not say which peer it failed at.
std::unique_ptr<Transport> connect_gloo(const Membership& membership, Store& store,
                                        const Deadline& deadline, HeartbeatMonitor& monitor) {
  ignore_sigpipe();
  auto mesh = std::make_shared<Mesh>(membership);
  mesh->pairs.learn_ports(store, deadline, monitor.failure());
  for (const int peer : membership.state->topology.neighbours()) {
    monitor.set_connection(mesh->pairs.name_connection(peer));
    try {
      mesh->pairs.context_for(peer, deadline, monitor.failure());
    } catch (const Error& error) {
      // While the other connections are open, or their loss would be taken for the cause.
      throw Error(monitor.explain(error.what(), "the start", deadline));
    }
  }
  monitor.set_connection("");
  return std::make_unique<GlooTransport>(std::move(mesh));
}

}  // namespace lockstep::dist::internal
