#include "explain/time_splitter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lockstep/dist/gather_records.h"

#include "loop/agreement.h"

namespace lockstep::train {

void TimeSplitter::add(const std::vector<dist::Span>& spans) {
  using dist::Activity;
  for (const dist::Span& span : spans) {
    const double seconds = span.end - span.begin;
    switch (span.activity) {
      case Activity::data: own_.data += seconds; break;
      case Activity::forward:
      case Activity::backward:
      case Activity::optimizer: own_.compute += seconds; break;
      case Activity::wait:
        // Only some ranks wait for those, just after the last bucket.
        if (waits_.empty() || !span.name.starts_with("wait for used parameters"))
          waits_.push_back(0);
        waits_.back() += static_cast<float>(seconds);
        break;
      case Activity::collective: ++collectives_; break;
    }
  }
}

std::vector<TimeSplit> TimeSplitter::finish(dist::ProcessGroup& group, double seconds) {
  TimeSplit own = std::exchange(own_, {});
  std::vector<float> waits = std::exchange(waits_, {});
  waits.resize(largest_on_any_rank(group, std::ssize(waits)));  // A task may add some of its own.
  const Tensor shortest = Tensor::from(waits);
  group.all_reduce(shortest, dist::ReduceOp::min).wait();
  for (const float wait : shortest.to_vector()) own.communication += wait;
  own.waiting = std::accumulate(waits.begin(), waits.end(), 0.0) - own.communication;
  own.other = std::max(seconds - own.total(), 0.0);
  return dist::internal::gather_records(group, std::vector{own});
}

}  // namespace lockstep::train
