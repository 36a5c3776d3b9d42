// A solution of exercise 8. Ranks choose different elements, so they gather them and add by hand.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "course.h"

namespace course {
namespace {

/// The positions of the `k` values that are furthest from 0.
std::vector<int32_t> top_k(const std::vector<float>& values, int64_t k) {
  std::vector<int32_t> positions(values.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::nth_element(positions, positions.begin() + k, std::greater(),
                           [&](int32_t position) { return std::abs(values[position]); });
  positions.resize(k);
  return positions;
}

/// A dense vector from the positions and values that all ranks sent, in the order of the ranks.
Tensor scatter_add(int64_t length, const std::vector<int32_t>& positions,
                   const std::vector<float>& values) {
  std::vector<float> sums(length);
  for (size_t i = 0; i < positions.size(); ++i) sums[positions[i]] += values[i];
  return Tensor::from(sums);
}

class TopKHook {
 public:
  TopKHook(dist::ProcessGroup& group, int64_t ratio) : group_(group), ratio_(ratio) {}

  dist::Work operator()(int index, Tensor flat) {
    std::vector<float>& error = errors_[index];
    error.resize(flat.numel());
    error = (flat + Tensor::from(error)).to_vector();

    const int64_t k = (flat.numel() + ratio_ - 1) / ratio_;
    const std::vector<int32_t> positions = top_k(error, k);
    std::vector<float> values(k);
    // What is sent leaves the error. The rest stays, and grows until its turn comes.
    for (int64_t i = 0; i < k; ++i) values[i] = std::exchange(error[positions[i]], 0.0f);

    const int n = group_.size();
    const Tensor all_positions = Tensor::empty({n, k}, {.dtype = DType::int32});
    const Tensor all_values = Tensor::empty({n, k});
    const dist::Work first = group_.all_gather(all_positions, Tensor::from(positions));
    const dist::Work second = group_.all_gather(all_values, Tensor::from(values));
    // The rest runs when the caller waits, so backward goes on meanwhile.
    return dist::Work([=]() mutable {
      first.wait();
      second.wait();
      const Tensor sums =
          scatter_add(flat.numel(), all_positions.to_vector<int32_t>(), all_values.to_vector());
      flat.copy_from(sums / n);
    });
  }

 private:
  dist::ProcessGroup& group_;
  int64_t ratio_;
  std::map<int, std::vector<float>> errors_;  ///< By bucket: what this rank has not sent yet.
};

}  // namespace

CommHook make_top_k_hook(dist::ProcessGroup& group, int64_t ratio) {
  return TopKHook(group, ratio);
}

}  // namespace course
