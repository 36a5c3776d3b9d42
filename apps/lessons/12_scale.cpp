// Lesson 12. What an all-reduce costs on many ranks, and what that does to a step.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <stdexcept>

#include "lockstep/dist/slow_link.h"
#include "lockstep/tensor/ops.h"

#include "lesson.h"

using namespace lockstep;
using Milliseconds = std::chrono::duration<double, std::milli>;

namespace {

constexpr dist::LinkOptions network{.latency = std::chrono::milliseconds(1),
                                    .megabits_per_second = 1000};

/// The whole model: a round costs the latency, and the time for what one link must carry in it.
double cost_ms(double rounds, double bytes_per_round) {
  const double bytes_per_ms = network.megabits_per_second * 1000 / 8;
  return rounds * (Milliseconds(network.latency).count() + bytes_per_round / bytes_per_ms);
}

double ring_ms(double ranks, double bytes) {
  return cost_ms(2 * (ranks - 1), bytes / ranks);
}

double tree_ms(double ranks, double bytes) {
  return cost_ms(2 * std::ceil(std::log2(ranks)), bytes);
}

/// A ring within each group leaves a rank with one chunk. A ring across the groups sums that.
double hierarchy_ms(double ranks, double bytes) {
  const double per_group = std::bit_floor(static_cast<unsigned>(std::sqrt(ranks)));
  return ring_ms(per_group, bytes) + ring_ms(ranks / per_group, bytes / per_group);
}

/// Enough of a group to ask a simulated link what it would charge.
class ImaginedGroup final : public dist::ProcessGroup {
 public:
  explicit ImaginedGroup(int ranks) : ProcessGroup({.size = ranks}) {}
  dist::Work start(const dist::Operation& /*operation*/) override {
    throw std::logic_error("imagined ranks cannot communicate");
  }
};

double engine_ms(int ranks, int64_t bytes) {
  ImaginedGroup group(ranks);
  const dist::Operation all_reduce{.kind = dist::Operation::Kind::all_reduce,
                                   .tensor = Tensor::empty({bytes / 4})};
  return Milliseconds(dist::SlowLink(group, network).cost_of(all_reduce)).count();
}

/// In each round half of the ranks that are left hand their sums in. The total goes back alike.
void tree_all_reduce(dist::ProcessGroup& group, Tensor tensor) {
  const int rank = group.rank();
  const Tensor inbox = Tensor::empty_like(tensor);
  int distance = 1;
  for (; distance < group.size() && rank % (2 * distance) == 0; distance *= 2) {
    if (rank + distance >= group.size()) continue;
    group.receive(inbox, rank + distance).wait();
    tensor += inbox;
  }
  if (rank > 0) {
    group.send(tensor, rank - distance).wait();
    group.receive(tensor, rank - distance).wait();
  }
  while ((distance /= 2) > 0) {
    if (rank + distance < group.size()) group.send(tensor, rank + distance).wait();
  }
}

void time_the_tree(dist::ProcessGroup& group) {
  dist::SlowLink link(group, network);
  const Tensor ones = Tensor::ones({250'000});
  const auto start = std::chrono::steady_clock::now();
  group.barrier().wait();
  tree_all_reduce(link, ones);
  group.barrier().wait();
  const Milliseconds taken = std::chrono::steady_clock::now() - start;
  lesson::print_once(group, "{:5} {:5} {:10.0f} {:9.0f}\n", group.size(), mean(ones).item(),
                     tree_ms(group.size(), static_cast<double>(ones.nbytes())), taken.count());
}

void compare_algorithms(int64_t bytes) {
  fmt::print("\nPredicted ms for {} bytes\nranks    ring    tree  hierarchy  engine\n", bytes);
  const auto size = static_cast<double>(bytes);
  for (const int ranks : {2, 8, 64, 1024}) {
    fmt::print("{:5} {:7.4g} {:7.4g} {:10.4g} {:7.4g}\n", ranks, ring_ms(ranks, size),
               tree_ms(ranks, size), hierarchy_ms(ranks, size), engine_ms(ranks, bytes));
  }
}

/// Forward takes a third of the computing. Backward then fills the buckets at an even pace, and
/// each leaves when it is full and the link is free.
double step_ms(double computing_ms, int buckets, double bucket_ms) {
  double link_free = 0;
  for (int bucket = 1; bucket <= buckets; ++bucket) {
    const double full = computing_ms * (1 + 2.0 * bucket / buckets) / 3;
    link_free = std::max(link_free, full) + bucket_ms;
  }
  return link_free;
}

void compare_batches() {
  constexpr int buckets = 4;
  constexpr int64_t bucket_bytes = 10'000'000;
  constexpr double ms_per_sample = 10;
  fmt::print(
      "\nPredicted speed-up over one rank, with {} buckets of {:.3g} MB and {} ms a sample\n",
      buckets, bucket_bytes / 1e6, ms_per_sample);
  fmt::print("ranks  128 samples each  1024 samples in all\n");
  for (const int ranks : {2, 8, 64, 1024}) {
    const double bucket_ms = engine_ms(ranks, bucket_bytes);
    const auto speed_up = [&](double samples_each) {
      const double computing_ms = samples_each * ms_per_sample;
      return ranks * computing_ms / step_ms(computing_ms, buckets, bucket_ms);
    };
    fmt::print("{:5} {:17.1f} {:20.1f}\n", ranks, speed_up(128), speed_up(1024.0 / ranks));
  }
}

}  // namespace

const char* const lesson::summary = "Lesson 12: the cost of scale, from latency and bandwidth.";

void lesson::teach() {
  fmt::print("Each rank has a link with {} ms of latency and {} Mbit/s.\n\n",
             Milliseconds(network.latency).count(), network.megabits_per_second);
  fmt::print("A tree sums 1 MB of ones on the simulated link, in ms\n");
  fmt::print("ranks   sum  predicted  measured\n");
  for (const int ranks : {2, 4, 8}) on_ranks(ranks, time_the_tree);
  compare_algorithms(1000);
  compare_algorithms(10'000'000);
  compare_batches();
}
