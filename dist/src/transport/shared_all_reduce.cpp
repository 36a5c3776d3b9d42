#include "transport/shared_all_reduce.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "group_state.h"
#include "transport/all_reduce_plan.h"
#include "transport/cache_lines.h"
#include "transport/tree_reduce.h"

namespace lockstep::dist::internal {
namespace {

using Bytes = std::span<std::byte>;

size_t divide_rounding_up(size_t dividend, size_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

/// A rank's `index`-th term.
struct TermSource {
  int holder;
  size_t index;
  RankRange ranks;
};

std::vector<TermSource> sources_of_terms(int world_size, int virtual_ranks) {
  std::vector<TermSource> sources;
  for (int rank = 0; rank < world_size; ++rank) {
    const RankRange own = virtual_ranks_of(rank, world_size, virtual_ranks);
    for (size_t index = 0; const RankRange subtree : subtrees_in(own, virtual_ranks))
      sources.push_back({rank, index++, subtree});
  }
  return sources;
}

/// How a tensor is cut: into equal pieces of whole cache lines, one for each round and rank.
class Pieces {
 public:
  Pieces(size_t bytes, size_t ranks, size_t most_length)
      : ranks_(ranks),
        rounds_(divide_rounding_up(bytes, ranks * (most_length / cache_line * cache_line))),
        length_(divide_rounding_up(bytes, rounds_ * ranks * cache_line) * cache_line) {}

  size_t rounds() const { return rounds_; }
  size_t length() const { return length_; }

  /// Short or empty at the tensor's end, and past it.
  Bytes of(const Tensor& tensor, size_t round, size_t owner) const {
    const Bytes whole = bytes_of(tensor);
    const Bytes rest = whole.subspan(std::min((round * ranks_ + owner) * length_, whole.size()));
    return rest.first(std::min(length_, rest.size()));
  }

 private:
  size_t ranks_;
  size_t rounds_;
  size_t length_;
};

/// Moves the mailbox's content to `result`, and `next` in, while each cache line is at hand.
void take_and_put(std::byte* mailbox, Bytes result, Bytes next) {
  constexpr size_t block = 2 * cache_line;
  size_t done = 0;
  for (; done + block <= std::min(result.size(), next.size()); done += block) {
    prefetch_after(mailbox + done, block);
    prefetch_after(&next[done], block);
    std::memcpy(&result[done], mailbox + done, block);
    std::memcpy(mailbox + done, &next[done], block);
  }
  std::copy(mailbox + done, mailbox + result.size(), result.data() + done);
  std::ranges::copy(next.subspan(done), mailbox + done);
}

}  // namespace

void shared_all_reduce(const Operation& operation, const Membership& self, Transport& transport,
                       const std::function<void()>& barrier) {
  const std::vector<Tensor> own_terms = own_terms_of(operation, self);
  const int virtual_ranks = operation.virtual_ranks.value_or(self.size);
  const std::vector<TermSource> sources = sources_of_terms(self.size, virtual_ranks);
  const size_t most_terms = std::ranges::max(sources, {}, &TermSource::index).index + 1;
  const Pieces pieces(operation.tensor.nbytes(), self.size,
                      transport.mailbox(self.rank, self.rank).size() / most_terms);
  const auto place = [&](int holder, int owner, size_t index) {
    return transport.mailbox(holder, owner).data() + index * pieces.length();
  };

  const auto exchange_pieces = [&](size_t round) {
    for (int peer = 0; peer < self.size; ++peer) {
      if (peer == self.rank) continue;
      for (size_t index = 0; index < own_terms.size(); ++index) {
        const bool has_result = round > 0 && index == 0;
        const Bytes next = pieces.of(own_terms[index], round, peer);
        take_and_put(place(self.rank, peer, index),
                     has_result ? pieces.of(operation.tensor, round - 1, peer) : Bytes(), next);
        self.state->bytes_sent += next.size();
      }
    }
  };
  const auto reduce_own_piece = [&](size_t round) {
    std::vector<std::byte*> copies;
    std::vector<Term> terms;
    for (const auto& [holder, index, ranks] : sources) {
      const bool is_own = holder == self.rank;
      terms.push_back({ranks, is_own ? pieces.of(own_terms[index], round, self.rank).data()
                                     : place(holder, self.rank, index)});
      if (!is_own && index == 0) copies.push_back(terms.back().slice);
    }
    const Bytes result = pieces.of(operation.tensor, round, self.rank);
    tree_reduce(reduction_of(operation, virtual_ranks, terms, result), copies);
    self.state->bytes_sent += copies.size() * result.size();
  };

  exchange_pieces(0);
  for (size_t round = 0; round < pieces.rounds(); ++round) {
    barrier();
    reduce_own_piece(round);
    barrier();
    exchange_pieces(round + 1);
  }
}

}  // namespace lockstep::dist::internal
