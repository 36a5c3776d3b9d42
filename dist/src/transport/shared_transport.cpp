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

#include "group_state.h"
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
        machine_(membership.state->topology.machine()),
        layout_{static_cast<size_t>(machine_.size())},
        rank_(membership.rank),
        has_all_ranks_(machine_.size() == membership.size) {
    const auto queue = [&](int from, int to) {
      return ByteQueue(region_->data() + layout_.queue_offset(place_of(from), place_of(to)),
                       layout_.capacity());
    };
    for (int peer = machine_.begin; peer < machine_.end; ++peer) {
      peer_queues_.push_back({peer, true, queue(rank_, peer)});
      peer_queues_.push_back({peer, false, queue(peer, rank_)});
    }
  }

  std::unique_ptr<Transfer> send(Channel channel, const Message& message) override {
    if (!carries(channel, message)) return network_->send(channel, message);
    return std::make_unique<SharedTransfer>(*this, queue_to(message.peer), channel, message);
  }

  std::unique_ptr<Transfer> receive(Channel channel, const Message& message) override {
    if (!carries(channel, message)) return network_->receive(channel, message);
    return std::make_unique<SharedTransfer>(*this, queue_from(message.peer), channel, message);
  }

  bool shares_memory() const override { return has_all_ranks_; }

  std::span<std::byte> mailbox(int from, int to) override {
    return {region_->data() + layout_.mailbox_offset(place_of(from), place_of(to)),
            layout_.capacity()};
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

  bool carries(Channel channel, const Message& message) const {
    return channel != Channel::point_to_point && channel != Channel::shutdown &&
           machine_.contains(message.peer);
  }

  size_t place_of(int rank) const { return rank - machine_.begin; }
  PeerQueue& queue_to(int peer) { return peer_queues_[2 * place_of(peer)]; }
  PeerQueue& queue_from(int peer) { return peer_queues_[2 * place_of(peer) + 1]; }
  Doorbell& doorbell(int rank) {
    return reinterpret_cast<Doorbell*>(region_->data())[place_of(rank)];
  }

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
  RankRange machine_;
  RegionLayout layout_;
  int rank_;
  bool has_all_ranks_;
  std::vector<PeerQueue> peer_queues_;
  std::atomic<bool> is_aborted_ = false;
};

/// Every rank's record, before there is a group.
template <typename Record>
std::vector<Record> gather_over(Transport& network, const Membership& membership, const Record& own,
                                const Deadline& deadline) {
  Tensor row = Tensor::empty({sizeof(Record)}, {.dtype = DType::uint8});
  std::memcpy(row.mutable_data<uint8_t>(), &own, sizeof(Record));
  const Tensor rows = Tensor::empty({membership.size, sizeof(Record)}, {.dtype = DType::uint8});
  run_collective({.kind = Operation::Kind::all_gather, .tensor = row, .gathered = rows}, membership,
                 network, deadline);
  std::vector<Record> all(membership.size);
  std::memcpy(static_cast<void*>(all.data()), rows.data<uint8_t>(), rows.nbytes());
  return all;
}

}  // namespace

bool is_shared_memory_allowed() {
  const std::string setting = lockstep::internal::environment_variable("LOCKSTEP_SHARED_MEMORY");
  if (!setting.empty() && setting != "0" && setting != "1") {
    lockstep::internal::reject("LOCKSTEP_SHARED_MEMORY must be 0 or 1, but is \"{}\"", setting);
  }
  return setting != "0";
}

std::unique_ptr<Transport> try_shared_memory(std::unique_ptr<Transport> network,
                                             const Membership& membership, const Deadline& deadline,
                                             const std::stop_token& failure) {
  const RankRange machine = membership.state->topology.machine();
  const bool is_willing = membership.state->options.may_share_memory && machine.size() > 1;
  const bool is_maker = membership.rank == machine.begin;
  const size_t bytes = RegionLayout{static_cast<size_t>(machine.size())}.bytes();
  std::unique_ptr<SharedRegion> region;
  if (is_willing && is_maker) region = SharedRegion::create(bytes);

  const std::stop_callback abort_on_failure(failure,
                                            [transport = network.get()] { transport->abort(); });
  const auto offers = gather_over(*network, membership,
                                  region ? region->address() : SharedRegion::Address(), deadline);
  if (is_willing && !is_maker) region = SharedRegion::open(offers[machine.begin], bytes);
  const auto has_it = gather_over<uint8_t>(*network, membership, region ? 1 : 0, deadline);
  if (std::count(has_it.begin() + machine.begin, has_it.begin() + machine.end, 0) > 0)
    return network;
  return std::make_unique<SharedTransport>(std::move(network), std::move(region), membership);
}

}  // namespace lockstep::dist::internal
