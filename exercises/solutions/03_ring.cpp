// A solution of exercise 3. In every round a rank passes on the chunk that it got in the last one.

#include "course.h"

namespace course {

void ring_all_reduce(const Tensor& tensor, dist::ProcessGroup& group) {
  const int n = group.size();
  const int rank = group.rank();
  const int next = (rank + 1) % n;
  const int previous = (rank + n - 1) % n;

  // The chunks' lengths differ by one at most, and some may be 0. Their numbers wrap around.
  const auto chunk = [&](int number) {
    const int64_t index = (number + 2 * n) % n;
    return tensor.slice(0, index * tensor.numel() / n, (index + 1) * tensor.numel() / n);
  };

  for (int round = 0; round < 2 * (n - 1); ++round) {
    const Tensor outgoing = chunk(rank - round);
    Tensor incoming = chunk(rank - round - 1);
    const Tensor inbox = Tensor::empty_like(incoming);

    // Both start before either is waited for. Else every rank would wait for the next, for ever.
    const dist::Work sending = group.send(outgoing, next);
    const dist::Work receiving = group.receive(inbox, previous);
    receiving.wait();
    sending.wait();

    if (round < n - 1) {
      incoming += inbox;  // Reduce-scatter: the chunk's sum grows by this rank's term.
    } else {
      incoming.copy_from(inbox);  // All-gather: the sum is finished.
    }
  }
}

}  // namespace course
