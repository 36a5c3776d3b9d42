// Every collective is done in the plainest way: each rank sends its part to every rank.

#include "nccl_exchange.h"

#include <algorithm>
#include <cstring>

#include "memory.h"

namespace lockstep::stand_in {
namespace {

using Kind = Signature::Kind;

float float_at(const std::vector<std::byte>& bytes, size_t index) {
  float value = 0;
  std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
  return value;
}

/// The sum of each rank's chunk starts at the next rank, and goes once around the ring.
std::vector<std::byte> ring_sum(const std::vector<std::vector<std::byte>>& parts, size_t count) {
  const size_t ranks = parts.size();
  const size_t chunk = (count + ranks - 1) / ranks;
  std::vector<std::byte> result(count * sizeof(float));
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i / chunk + 1;
    float sum = float_at(parts[first % ranks], i);
    for (size_t hop = 1; hop < ranks; ++hop) sum += float_at(parts[(first + hop) % ranks], i);
    std::memcpy(&result[i * sizeof sum], &sum, sizeof sum);
  }
  return result;
}

}  // namespace

size_t Signature::bytes() const {
  switch (type) {
    case ncclInt8:
    case ncclUint8: return count;
    case ncclFloat16:
    case ncclBfloat16: return count * 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32: return count * 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64: return count * 8;
    default: violation("NCCL data type %d is not modelled", type);
  }
}

std::string Signature::text() const {
  constexpr std::array names = {"ncclAllReduce", "ncclBroadcast", "ncclAllGather",
                                "ncclSend or ncclRecv"};
  return std::string(names.at(static_cast<size_t>(kind))) + "(count " + std::to_string(count) +
         ", type " + std::to_string(type) +
         (kind == Kind::broadcast ? ", root " + std::to_string(root) : "") + ")";
}

Exchange::Exchange(int rank, int rank_count, int gpu, std::vector<Call> calls)
    : rank_(rank),
      rank_count_(rank_count),
      gpu_(gpu),
      calls_(std::move(calls)),
      wrong_(current_settings().wrong == Wrong::collective) {
  // Within a group, the order matters only among collectives, and among transfers with one peer.
  std::ranges::stable_partition(
      calls_, [](const Call& call) { return call.signature.kind != Kind::point_to_point; });
}

Progress Exchange::attempt(Fabric& fabric) {
  if (links_.empty()) {
    links_.resize(rank_count_);
    expose_memory(gpu_);
    for (const Call& call : calls_) start(call);
  }
  bool moved = false;
  for (int peer = 0; peer < rank_count_; ++peer) {
    while (send_some(fabric.pipes[rank_][peer], peer)) moved = true;
    while (receive_some(fabric.pipes[peer][rank_], peer)) moved = true;
  }
  if (!awaited_peers(fabric).empty()) return moved ? Progress::partial : Progress::blocked;

  expose_memory(gpu_);
  for (const Call& call : calls_) {
    Bytes result = result_of(call);
    // The highest bit in the exponent of the first float.
    if (wrong_ && result.size() >= 4) result[3] ^= std::byte{0x40};
    std::ranges::copy(result, static_cast<std::byte*>(call.target));
  }
  return Progress::finished;
}

std::vector<int> Exchange::awaited_peers(const Fabric& fabric) const {
  std::vector<int> peers;
  for (int peer = 0; peer < std::ssize(links_); ++peer) {
    const Link& link = links_[peer];
    if (!link.outgoing.empty() || !link.incoming.empty() || !fabric.pipes[rank_][peer].empty()) {
      peers.push_back(peer);
    }
  }
  return peers;
}

void Exchange::start(const Call& call) {
  const Signature& signature = call.signature;
  // In a broadcast the others send just the signature, so that a difference is seen.
  const auto data_bytes = [&](int sender) {
    return signature.kind == Kind::broadcast && sender != signature.root ? 0 : signature.bytes();
  };
  const bool collective = signature.kind != Kind::point_to_point;
  for (int peer = 0; peer < rank_count_; ++peer) {
    if (collective || peer == call.send_to) {
      Bytes bytes(sizeof signature + data_bytes(rank_));
      std::memcpy(bytes.data(), &signature, sizeof signature);
      std::copy_n(static_cast<const std::byte*>(call.source), data_bytes(rank_),
                  bytes.data() + sizeof signature);
      links_[peer].outgoing.push_back({signature, std::move(bytes)});
    }
    if (collective || peer == call.receive_from) {
      links_[peer].incoming.push_back({signature, Bytes(sizeof signature + data_bytes(peer))});
    }
  }
}

bool Exchange::send_some(Pipe& pipe, int peer) {
  std::deque<Message>& outgoing = links_[peer].outgoing;
  if (outgoing.empty()) return false;
  Message& message = outgoing.front();
  const size_t count = pipe.write(std::span(message.bytes).subspan(message.moved));
  message.moved += count;
  if (message.moved == message.bytes.size()) outgoing.pop_front();
  return count != 0;
}

bool Exchange::receive_some(Pipe& pipe, int peer) {
  Link& link = links_[peer];
  if (link.incoming.empty()) return false;
  Message& message = link.incoming.front();
  const size_t count = pipe.read(std::span(message.bytes).subspan(message.moved));
  message.moved += count;
  if (message.moved < sizeof(Signature)) return count != 0;

  Signature theirs;
  std::memcpy(&theirs, message.bytes.data(), sizeof theirs);
  if (theirs != message.signature) {
    violation("NCCL calls differ: rank %d called %s, and rank %d called %s", rank_,
              message.signature.text().c_str(), peer, theirs.text().c_str());
  }
  if (message.moved == message.bytes.size()) {
    link.arrived.emplace_back(message.bytes.begin() + sizeof theirs, message.bytes.end());
    link.incoming.pop_front();
  }
  return count != 0;
}

Exchange::Bytes Exchange::take(int peer) {
  Bytes bytes = std::move(links_[peer].arrived.front());
  links_[peer].arrived.pop_front();
  return bytes;
}

Exchange::Bytes Exchange::result_of(const Call& call) {
  if (call.signature.kind == Kind::point_to_point) {
    return call.receive_from == Call::no_peer ? Bytes() : take(call.receive_from);
  }
  std::vector<Bytes> parts(rank_count_);
  for (int peer = 0; peer < rank_count_; ++peer) parts[peer] = take(peer);
  if (call.signature.kind == Kind::all_reduce) return ring_sum(parts, call.signature.count);
  Bytes joined;
  for (const Bytes& part : parts) joined.insert(joined.end(), part.begin(), part.end());
  return joined;
}

}  // namespace lockstep::stand_in
