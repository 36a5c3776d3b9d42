// Lesson 3. An all-reduce from nothing but send and receive: the ring.

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t length = 120'000;

/// Leaves the sum over all ranks in `tensor`, whose size the number of ranks must divide.
void ring_all_reduce(
    dist::ProcessGroup& group, const Tensor& tensor,
    const std::function<void()>& after_each_round = [] {}) {
  const int n = group.size();
  const int next = (group.rank() + 1) % n;
  const int previous = (group.rank() + n - 1) % n;
  const Tensor chunks = tensor.reshape({n, -1});
  const Tensor inbox = Tensor::empty({chunks.size(1)});

  for (int round = 0; round < 2 * (n - 1); ++round) {
    // Pass on the chunk that came in the round before, and get the one before it.
    const Tensor outgoing = chunks.select(0, (group.rank() + 2 * n - round) % n);
    Tensor incoming = chunks.select(0, (previous + 2 * n - round) % n);
    const dist::Work sending = group.send(outgoing, next);
    group.receive(inbox, previous).wait();
    sending.wait();

    if (round < n - 1) {
      incoming += inbox;  // Reduce-scatter: a partial sum grows.
    } else {
      incoming.copy_from(inbox);  // All-gather: a finished sum goes round.
    }
    after_each_round();
  }
}

/// Rank r starts with 1, 2 and 3 times 10^r, so each digit of a sum tells whose term it is.
void watch_the_rounds(dist::ProcessGroup& group) {
  Tensor tensor = Tensor::from<float>({1, 2, 3});
  for (int rank = 0; rank < group.rank(); ++rank) tensor *= 10;

  int round = 0;
  const auto show = [&] {
    const std::string own = fmt::format("{:3}", fmt::join(tensor.to_vector(), " "));
    const std::vector<std::string> all = dist::all_gather_strings(group, own);
    lesson::print_once(group, "{:5}   {}\n", round++, fmt::join(all, " | "));
  };
  show();
  ring_all_reduce(group, tensor, show);
}

/// Sums random numbers twice: by the ring, and by the group's own all_reduce.
void count_and_check(dist::ProcessGroup& group) {
  Rng rng(group.rank());
  const Tensor ours = rand({length}, rng);
  const Tensor theirs = ours.clone();
  size_t sent = 0;
  lesson::ObservedGroup counter(group, [&](const dist::Operation& operation) {
    if (operation.kind == dist::Operation::Kind::send) sent += operation.tensor.nbytes();
  });
  ring_all_reduce(counter, ours);
  group.all_reduce(theirs).wait();

  const double n = group.size();
  const double copies = static_cast<double>(sent) / static_cast<double>(ours.nbytes());
  lesson::print_once(group, "{:5} {:13} {:11.3f} {:9.3f} {:23} {:11.2g}\n", n, sent, copies,
                     2 * (n - 1) / n, sum(not_equal(ours, theirs)).item<int64_t>(),
                     max(abs(ours - theirs)).item());
}

}  // namespace

const char* const lesson::summary = "Lesson 3: a ring all-reduce by hand.";

void lesson::teach() {
  fmt::print("round   rank 0        rank 1        rank 2\n");
  on_ranks(3, watch_the_rounds);

  fmt::print("\nA tensor of {} random numbers, {} bytes\n", length, length * sizeof(float));
  fmt::print("         bytes that   the same,  formula:    elements that differ     largest\n");
  fmt::print("ranks  a rank sends  in tensors  2(N-1)/N   from the engine's sum  difference\n");
  for (const int ranks : {2, 3, 4, 6}) on_ranks(ranks, count_and_check);
}
