#include "loop/interrupt_poll.h"

#include <algorithm>

namespace lockstep::train {

bool InterruptPoll::poll_if_due() {
  constexpr std::chrono::duration<double> period{0.2};
  if (++calls_ < interval_) return false;
  const double growth = std::min(period / (Clock::now() - polled_at_), 2.0);
  return exchange(std::max<int64_t>(static_cast<int64_t>(growth * static_cast<double>(calls_)), 1));
}

bool InterruptPoll::exchange(int64_t wished_interval) {
  const Tensor all = Tensor::empty({group_.size(), 2}, {DType::int64});
  group_.all_gather(all, Tensor::from<int64_t>({signal_, wished_interval})).wait();
  const std::vector<int64_t> signals = all.select(1, 0).to_vector<int64_t>();
  for (int rank = 0; rank < group_.size() && !interrupt_; ++rank) {
    if (signals[rank] != 0) interrupt_ = {static_cast<int>(signals[rank]), rank};
  }
  interval_ = std::ranges::min(all.select(1, 1).to_vector<int64_t>());
  calls_ = 0;
  polled_at_ = Clock::now();
  return interrupt_.has_value();
}

}  // namespace lockstep::train
