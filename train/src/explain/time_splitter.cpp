#include "explain/time_splitter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lockstep/dist/gather_records.h"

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
      case Activity::wait: waits_.push_back(static_cast<float>(seconds)); break;
      case Activity::collective: break;
    }
  }
}

std::vector<TimeSplit> TimeSplitter::finish(dist::ProcessGroup& group, double seconds) {
  TimeSplit own = std::exchange(own_, {});
  const std::vector<float> waits = std::exchange(waits_, {});
  const Tensor shortest = Tensor::from(waits);
  group.all_reduce(shortest, dist::ReduceOp::min).wait();
  for (const float wait : shortest.to_vector()) own.communication += wait;
  own.waiting = std::accumulate(waits.begin(), waits.end(), 0.0) - own.communication;
  own.other = std::max(seconds - own.total(), 0.0);
  return dist::internal::gather_records(group, std::vector{own});
}

}  // namespace lockstep::train
