// A solution of exercise 1. The ranks never talk: each works out the same order, and takes its
// part.

#include <numeric>

#include "course.h"

namespace course {
namespace {

/// Fisher and Yates's shuffle of 0 to `count` - 1.
std::vector<int64_t> permutation(int64_t count, Rng rng) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t last = count - 1; last > 0; --last) {
    std::swap(order[last], order[rng.below(last + 1)]);
  }
  return order;
}

class ShardSampler final : public data::Sampler {
 public:
  ShardSampler(int64_t count, const SamplerOptions& options) : count_(count), options_(options) {}

  int64_t size() const override { return (count_ + options_.world_size - 1) / options_.world_size; }

  std::vector<int64_t> indices(int64_t epoch) const override {
    // Nothing is kept from one call to the next, so a resumed run gets the same order.
    const std::vector<int64_t> order = permutation(count_, Rng(options_.seed).fork(epoch));
    std::vector<int64_t> own(size());
    for (int64_t turn = 0; turn < std::ssize(own); ++turn) {
      // Dealt like cards. Past the end, the order begins again, as often as it must.
      const int64_t position = turn * options_.world_size + options_.rank;
      own[turn] = order[position % count_];
    }
    return own;
  }

 private:
  int64_t count_;
  SamplerOptions options_;
};

}  // namespace

std::unique_ptr<data::Sampler> make_sampler(int64_t count, const SamplerOptions& options) {
  return std::make_unique<ShardSampler>(count, options);
}

}  // namespace course
