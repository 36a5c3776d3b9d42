#pragma once

#include <deque>
#include <string>
#include <vector>

#include "nccl_fabric.h"
#include "streams.h"

namespace lockstep::stand_in {

/// What two ranks must agree on. It goes ahead of the data in every message.
struct Signature {
  enum class Kind : int64_t { all_reduce, broadcast, all_gather, point_to_point };

  Kind kind = {};
  ncclDataType_t type = {};
  int root = 0;
  size_t count = 0;

  bool operator==(const Signature&) const = default;
  size_t bytes() const;
  std::string text() const;
};

/// One call of the API. A send has no target, and a receive has no source.
struct Call {
  static constexpr int no_peer = -1;

  Signature signature;
  const void* source = nullptr;
  void* target = nullptr;
  int send_to = no_peer;
  int receive_from = no_peer;
};

/// The kernel of one call or group. It reads its buffers when it starts and writes when it ends.
/// It ends only when the peers have taken what it sends, because NCCL promises no buffering.
class Exchange {
 public:
  Exchange(int rank, int rank_count, int gpu, std::vector<Call> calls);

  Progress attempt(Fabric& fabric);
  std::vector<int> awaited_peers(const Fabric& fabric) const;

 private:
  using Bytes = std::vector<std::byte>;
  struct Message {
    Signature signature;
    Bytes bytes;  ///< The signature, then the data.
    size_t moved = 0;
  };
  /// The messages between this rank and one other, in their order.
  struct Link {
    std::deque<Message> outgoing;
    std::deque<Message> incoming;
    std::deque<Bytes> arrived;
  };

  void start(const Call& call);
  bool send_some(Pipe& pipe, int peer);
  bool receive_some(Pipe& pipe, int peer);
  Bytes take(int peer);
  Bytes result_of(const Call& call);

  int rank_;
  int rank_count_;
  int gpu_;
  std::vector<Call> calls_;
  bool wrong_;
  std::vector<Link> links_;  ///< Empty until it starts.
};

}  // namespace lockstep::stand_in
