#include "transport/shared_transport.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"

#include "transport/collectives.h"
#include "transport/shared_queue.h"
#include "transport/shared_region.h"

namespace lockstep::dist::internal {

using lockstep::internal::fail;

namespace {

/// The region holds a doorbell for each rank, and then a queue and a mailbox from each to each.
struct RegionLayout {
  size_t capacity() const {
    return std::clamp(std::bit_floor((size_t{32} << 20) / (ranks * ranks)), size_t{4} << 10,
                      size_t{1} << 20);
  }
  size_t queue_offset(size_t from, size_t to) const {
    return ranks * sizeof(Doorbell) +
           (from * ranks + to) * (ByteQueue::header_bytes + 2 * capacity());
  }
  size_t mailbox_offset(size_t from, size_t to) const {
    return queue_offset(from, to) + ByteQueue::header_bytes + capacity();
  }
  size_t bytes() const { return queue_offset(ranks, 0); }

  size_t ranks;
};

/// A message in a queue is its channel, and then its bytes.
struct QueuedMessage {
  Channel channel;
  std::span<std::byte> bytes_left;
  Channel label = channel;  ///< As it travels: a receiver overwrites it with the sender's.
  size_t label_bytes_done = 0;
};

/// The messages to one peer, or from it, in their order.
struct PeerQueue {
  /// Returns whether any bytes moved.
  bool advance() {
    if (messages.empty()) return false;
    QueuedMessage& queued = *messages.front();
    const auto carry = [&](std::span<std::byte> bytes) {
      return is_outgoing ? queue.write_some(bytes) : queue.read_some(bytes);
    };
    const size_t of_label =
        carry(std::as_writable_bytes(std::span(&queued.label, 1)).subspan(queued.label_bytes_done));
    queued.label_bytes_done += of_label;
    // With another label, the peer is in another collective. Both wait, and the HeartbeatMonitor
    // says why.
    const bool is_ours =
        queued.label_bytes_done == sizeof(Channel) && queued.label == queued.channel;
    const size_t of_bytes = is_ours ? carry(queued.bytes_left) : 0;
    queued.bytes_left = queued.bytes_left.subspan(of_bytes);
    if (queued.bytes_left.empty()) messages.pop_front();
    return of_label + of_bytes > 0;
  }

  int peer;
  bool is_outgoing;
  ByteQueue queue;
  std::deque<QueuedMessage*> messages{};
};

/// It has no thread. The one that runs a collective moves every message while it waits for any.
class SharedTransport final : public Transport {
 public:
  SharedTransport(std::unique_ptr<Transport> network, std::unique_ptr<SharedRegion> region,
                  const Membership& membership)
      : network_(std::move(network)),
        region_(std::move(region)),
        layout_{static_cast<size_t>(membership.size)},
        rank_(membership.rank) {
    const auto queue = [&](int from, int to) {
      return ByteQueue(region_->data() + layout_.queue_offset(from, to), layout_.capacity());
    };
    for (int peer = 0; peer < membership.size; ++peer) {
      peer_queues_.push_back({peer, true, queue(rank_, peer)});
      peer_queues_.push_back({peer, false, queue(peer, rank_)});
    }
  }

  std::unique_ptr<Transfer> send(Channel channel, const Message& message) override {
    if (!is_for_collectives(channel)) return network_->send(channel, message);
    return std::make_unique<SharedTransfer>(*this, queue_to(message.peer), channel, message);
  }

  std::unique_ptr<Transfer> receive(Channel channel, const Message& message) override {
    if (!is_for_collectives(channel)) return network_->receive(channel, message);
    return std::make_unique<SharedTransfer>(*this, queue_from(message.peer), channel, message);
  }

  bool shares_memory() const override { return true; }

  std::span<std::byte> mailbox(int from, int to) override {
    return {region_->data() + layout_.mailbox_offset(from, to), layout_.capacity()};
  }

  void refresh_deadlines() override { network_->refresh_deadlines(); }

  void abort() override {
    is_aborted_ = true;
    doorbell(rank_).ring();
    network_->abort();
  }

 private:
  class SharedTransfer final : public Transfer {
   public:
    SharedTransfer(SharedTransport& transport, PeerQueue& peer_queue, Channel channel,
                   const Message& message)
        : transport_(transport), peer_queue_(peer_queue), queued_{channel, message.bytes} {
      peer_queue_.messages.push_back(&queued_);
    }
    SharedTransfer(const SharedTransfer&) = delete;
    SharedTransfer& operator=(const SharedTransfer&) = delete;
    ~SharedTransfer() override { std::erase(peer_queue_.messages, &queued_); }

    void wait(const Deadline& deadline) override {
      while (!queued_.bytes_left.empty()) transport_.advance_or_sleep(peer_queue_.peer, deadline);
    }

   private:
    SharedTransport& transport_;
    PeerQueue& peer_queue_;
    QueuedMessage queued_;
  };

  static bool is_for_collectives(Channel channel) {
    return channel != Channel::point_to_point && channel != Channel::shutdown;
  }

  PeerQueue& queue_to(size_t peer) { return peer_queues_[2 * peer]; }
  PeerQueue& queue_from(size_t peer) { return peer_queues_[2 * peer + 1]; }
  Doorbell& doorbell(int rank) { return reinterpret_cast<Doorbell*>(region_->data())[rank]; }

  void advance_or_sleep(int awaited, const Deadline& deadline) {
    const uint32_t last_seen = doorbell(rank_).rings();
    if (is_aborted_) fail("the process group was closed");
    bool has_moved = false;
    for (PeerQueue& peer_queue : peer_queues_) {
      if (!peer_queue.advance()) continue;
      doorbell(peer_queue.peer).ring();
      has_moved = true;
    }
    if (has_moved) return;
    if (deadline.has_passed()) {
      fail("timed out after {:g} s waiting for rank {}", deadline.limit().count(), awaited);
    }
    doorbell(rank_).wait(last_seen, deadline);
  }

  std::unique_ptr<Transport> network_;
  std::unique_ptr<SharedRegion> region_;
  RegionLayout layout_;
  int rank_;
  std::vector<PeerQueue> peer_queues_;
  std::atomic<bool> is_aborted_ = false;
};

}  // namespace

bool is_shared_memory_allowed() {
  const std::string setting = lockstep::internal::environment_variable("LOCKSTEP_SHARED_MEMORY");
  if (!setting.empty() && setting != "0" && setting != "1") {
    lockstep::internal::reject("LOCKSTEP_SHARED_MEMORY must be 0 or 1, but is \"{}\"", setting);
  }
  return setting != "0";
}

std::unique_ptr<Transport> try_shared_memory(std::unique_ptr<Transport> network,
                                             const Membership& membership, bool is_willing,
                                             const Deadline& deadline,
                                             const std::stop_token& failure) {
  const size_t bytes = RegionLayout{static_cast<size_t>(membership.size)}.bytes();
  std::unique_ptr<SharedRegion> region;
  if (is_willing && membership.rank == 0) region = SharedRegion::create(bytes);
  SharedRegion::Address address = region ? region->address() : SharedRegion::Address();

  const std::stop_callback abort_on_failure(failure,
                                            [transport = network.get()] { transport->abort(); });
  Tensor offer = Tensor::empty({sizeof(address)}, {.dtype = DType::uint8});
  std::memcpy(offer.mutable_data<uint8_t>(), &address, sizeof(address));
  run_collective({.kind = Operation::Kind::broadcast, .tensor = offer}, membership, *network,
                 deadline);
  std::memcpy(static_cast<void*>(&address), offer.data<uint8_t>(), sizeof(address));
  if (is_willing && membership.rank != 0) region = SharedRegion::open(address, bytes);

  const Tensor all_have_it = Tensor::full({}, region ? 1 : 0);
  run_collective(
      {.kind = Operation::Kind::all_reduce, .tensor = all_have_it, .reduce_op = ReduceOp::min},
      membership, *network, deadline);
  if (all_have_it.item() == 0) return network;
  return std::make_unique<SharedTransport>(std::move(network), std::move(region), membership);
}

}  // namespace lockstep::dist::internal
