// Exercise 1. A sampler. The task is in README.md, beside this file.

#include "course.h"

namespace course {
namespace {

class ShardSampler final : public data::Sampler {
 public:
  ShardSampler(int64_t count, const SamplerOptions& options) : count_(count), options_(options) {}

  /// How many samples this rank reads in an epoch.
  int64_t size() const override { todo(); }

  /// Which ones, in the order in which it reads them.
  std::vector<int64_t> indices(int64_t epoch) const override { todo(); }

 private:
  int64_t count_;
  SamplerOptions options_;
};

}  // namespace

std::unique_ptr<data::Sampler> make_sampler(int64_t count, const SamplerOptions& options) {
  return std::make_unique<ShardSampler>(count, options);
}

}  // namespace course
