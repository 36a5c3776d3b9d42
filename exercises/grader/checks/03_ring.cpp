#include <algorithm>
#include <cmath>

#include "simulation.h"

namespace grader {
namespace {

struct Ring {
  std::vector<Tensor> results;
  std::vector<Traffic> traffic;
};

Ring run_ring(int ranks, int64_t length, const std::function<Tensor(int rank)>& input) {
  begin_case(fmt::format("{} and {}", count_of(ranks, "rank"), count_of(length, "element")));
  Ring ring{.results = std::vector<Tensor>(ranks), .traffic = {}};
  ring.traffic = simulate(ranks, [&](SimulatedGroup& group) {
    ring.results[group.rank()] = input(group.rank());
    ring_all_reduce(ring.results[group.rank()], group);
  });
  for (int rank = 0; rank < ranks; ++rank) {
    for (const auto& call : ring.traffic[rank].calls) {
      if (call->is_message()) continue;
      fail(fmt::format("Rank {} calls {}.", rank, call->description),
           "a collective is used. The ring is made of send() and receive() alone.");
    }
  }
  return ring;
}

/// With these terms, digit r of a sum says how often it holds that of rank r.
int64_t term_of(int rank) {
  return std::lround(std::pow(10, rank));
}

Ring run_ring_on_digits(int ranks, int64_t length) {
  return run_ring(ranks, length, [&](int rank) { return Tensor::full({length}, term_of(rank)); });
}

/// `values` has one element as each rank ended with it, and that of `rank` is not `sum`.
std::string mistake_behind(const std::vector<float>& values, int rank, float sum,
                           bool is_left_over) {
  const float value = values[rank];
  const auto ranks = static_cast<int>(values.size());
  if (std::isnan(value)) return "a tensor is read before the wait() of its receive has returned.";
  if (std::abs(value * static_cast<float>(ranks) - sum) < 1e-3f)
    return "this is the mean. Leave the sum.";
  const std::string digits = fmt::format("{}", value);
  if (digits.find_first_not_of("01") != std::string::npos) {
    return "a rank's term is counted twice. The first N - 1 rounds add what arrives, but the last "
           "N - 1 copy it.";
  }
  if (std::ranges::count(values, sum) > 0) {
    return "another rank has the full sum, but it does not get here. The all-gather lacks a "
           "round, or does not start with the chunk that the rank has finished.";
  }
  if (is_left_over && value == static_cast<float>(term_of(rank))) {
    return "the elements that are left over from length / N are in no chunk.";
  }
  return "no rank is left with the full sum. In every round of both halves, send the chunk that "
         "arrived in the last. And write with += or copy_from(), as = changes only your variable.";
}

void expect_sums(int ranks, int64_t length) {
  const Ring ring = run_ring_on_digits(ranks, length);
  const auto sum = static_cast<float>(term_of(ranks) / 9);  // NOLINT(bugprone-integer-division)
  for (int64_t element = 0; element < length; ++element) {
    std::vector<float> values(ranks);
    for (int rank = 0; rank < ranks; ++rank)
      values[rank] = ring.results[rank].data<float>()[element];
    for (int rank = 0; rank < ranks; ++rank) {
      if (values[rank] == sum) continue;
      fail(fmt::format("Rank {} has {} at element {}, where it should have {}.\n"
                       "Rank r began with 10^r, so each digit counts one rank's term.\n"
                       "At that element, the ranks have {}.",
                       rank, values[rank], element, sum, fmt::join(values, ", ")),
           mistake_behind(values, rank, sum, element >= length - length % ranks));
    }
  }
}

void check_even_lengths() {
  for (const int ranks : {2, 3, 4, 7, 1}) expect_sums(ranks, 2L * ranks);
}

void check_awkward_lengths() {
  for (const int64_t length : {11, 101, 3, 1, 0}) {
    for (const int ranks : {2, 3, 4, 7}) expect_sums(ranks, length);
  }
}

void check_places() {
  for (const int ranks : {2, 3, 8}) {
    for (const int64_t length : {24, 29}) {
      const Tensor places = Tensor::arange(length).to(DType::float32) + 1;
      const Ring ring = run_ring(ranks, length, [&](int rank) { return places * (rank + 1); });
      for (int rank = 0; rank < ranks; ++rank) {
        const std::vector<float> result = ring.results[rank].to_vector();
        const std::vector<float> sums = (places * (ranks * (ranks + 1) / 2)).to_vector();
        const auto [got, wanted] = std::ranges::mismatch(result, sums);
        if (got == result.end()) continue;
        fail(
            fmt::format("Rank {} has {} at element {}, where it should have {}.\n"
                        "Rank r began with (r + 1) x (i + 1) at element i.",
                        rank, *got, got - result.begin(), *wanted));
      }
    }
  }
}

void check_neighbours() {
  const Ring ring = run_ring_on_digits(5, 10);
  for (int rank = 0; rank < 5; ++rank) {
    for (const auto& call : ring.traffic[rank].calls) {
      const int neighbour = (rank + (call->operation.kind == Kind::send ? 1 : 4)) % 5;
      if (call->operation.peer == neighbour) continue;
      fail(fmt::format("Rank {} calls {}, where the ring has rank {}.", rank, call->description,
                       neighbour));
    }
  }
}

void check_bytes() {
  for (const auto& [ranks, length] : {std::pair(3, 300), {7, 700}}) {
    const Ring ring = run_ring_on_digits(ranks, length);
    const int64_t limit = 2L * (ranks - 1) * divide_up(length, ranks) * 4;
    for (int rank = 0; rank < ranks; ++rank) {
      const int64_t sent = ring.traffic[rank].bytes_sent;
      if (sent <= limit) continue;
      fail(
          fmt::format("Rank {} sends {} bytes. A ring sends 2 (N - 1) chunks, or at most {} bytes.",
                      rank, sent, limit),
          "whole tensors go round. Cut the tensor into N chunks, and send one in each round.");
    }
  }
}

void check_chunks() {
  for (const auto& [ranks, length] : {std::pair(3, 11), {7, 13}, {7, 3}}) {
    const Ring ring = run_ring_on_digits(ranks, length);
    for (int rank = 0; rank < ranks; ++rank) {
      for (const auto& call : ring.traffic[rank].calls) {
        if (call->bytes_sent <= 4 * divide_up(length, ranks)) continue;
        fail(fmt::format("Rank {} calls {}, but no chunk needs more than {}.", rank,
                         call->description, count_of(divide_up(length, ranks), "element")));
      }
    }
  }
}

void check_rounds() {
  for (const int ranks : {2, 4, 7}) {
    const Ring ring = run_ring_on_digits(ranks, 280);
    for (int rank = 0; rank < ranks; ++rank) {
      const int rounds = ring.traffic[rank].rounds;
      if (rounds <= 2 * (ranks - 1)) continue;
      fail(fmt::format(
          "Rank {} ends after {} messages that had to follow each other. A ring takes {}.", rank,
          rounds, 2 * (ranks - 1)));
    }
    note(fmt::format("{} ranks: {} rounds, in which rank 0 sends {:.2f} tensors", ranks,
                     ring.traffic[0].rounds,
                     static_cast<double>(ring.traffic[0].bytes_sent) / (280 * 4)));
  }
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"every rank gets the sum", check_even_lengths,
       "there are 2 (N - 1) rounds. In each, every rank sends one chunk to the next rank and "
       "receives one from the one before. Beware that -1 % N is -1 in C++."},
      {"the length need not divide among the ranks", check_awkward_lengths,
       "chunks may differ in length, and be empty. Both ends of a message must agree on that."},
      {"each sum is in its own place", check_places,
       "what arrives is put into another chunk than the one that was sent."},
      {"a rank talks only to its neighbours", check_neighbours,
       "a rank sends only to the next rank, and receives only from the one before."},
      {"a rank sends less than two tensors", check_bytes, ""},
      {"the chunks are as even as they can be", check_chunks,
       "one chunk gets all the elements that are left over, and every round waits for it. Spread "
       "them."},
      {"it takes 2 (N - 1) rounds", check_rounds,
       "a rank waits for its receive before it starts that round's send, so the links take turns. "
       "Start both, and then wait."},
  };
}

}  // namespace grader
