#pragma once

// The shared memory through which the ranks of one communicator meet, as processes or as threads.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <nccl.h>

namespace lockstep::stand_in {

inline constexpr int max_ranks = 16;

/// Bytes on their way from one rank to another.
class Pipe {
 public:
  // These move what they can without waiting, and return how much that was.
  size_t write(std::span<const std::byte> bytes);
  size_t read(std::span<std::byte> bytes);
  bool empty() const { return written_ == read_; }

 private:
  std::atomic<size_t> written_;
  std::atomic<size_t> read_;
  std::array<std::byte, size_t{1} << 20> ring_;
};

struct Member {
  enum class State { absent, joining, joined, aborted };

  std::atomic<State> state;
  int process;
  int rank_count;
  int gpu;
  size_t host_hash;

  bool has_joined() const { return state >= State::joined; }
  /// Whether it has aborted, or its process has ended.
  bool lost() const;
};

/// All zero when it is made.
struct Fabric {
  std::array<Member, max_ranks> members;
  std::array<std::array<Pipe, max_ranks>, max_ranks> pipes;  ///< By sender, then receiver.
};

/// The system frees a fabric once no process is attached to it, however they end.
ncclUniqueId create_fabric();
/// Null if all who were attached have gone.
std::shared_ptr<Fabric> attach_fabric(const ncclUniqueId& id);

}  // namespace lockstep::stand_in
