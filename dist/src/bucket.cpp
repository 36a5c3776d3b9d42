#include "bucket.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace lockstep::dist::internal {
namespace {

constexpr double bytes_per_mb = 1 << 20;

/// The first bucket is small, so that communication starts early.
constexpr double first_bucket_mb = 1;

/// The lowest limit of a planned bucket. Below it, an all-reduce's fixed cost would show.
constexpr double least_planned_mb = 1;

double mb_of(const Variable& parameter) {
  return static_cast<double>(parameter.value().nbytes()) / bytes_per_mb;
}

/// The most MiB in a bucket that `mb_after` of gradients follow.
///
/// A planned bucket holds no more than follows it, so that the rest of backward can hide it. The
/// plan does not depend on the world size, as a hook's results and state may depend on the plan.
double limit_of(const DdpOptions& options, int virtual_ranks, double mb_after) {
  if (options.sync == SyncMode::naive) return 0;
  if (!std::isnan(options.bucket_mb)) return options.bucket_mb;
  if (options.sync == SyncMode::bucketed || virtual_ranks == 1) return most_planned_mb;
  return std::clamp(mb_after, least_planned_mb, most_planned_mb);
}

/// Each gradient starts on a multiple of 256 bytes, as a tensor of its own would.
int64_t padded_size(const Variable& parameter) {
  constexpr int64_t alignment = 256 / sizeof(float);
  return (parameter.shape().numel() + alignment - 1) / alignment * alignment;
}

void allocate_buffer(Bucket& bucket, int64_t flags) {
  int64_t size = 0;
  for (const auto& [name, parameter] : bucket.parameters) size += padded_size(parameter);
  const Device device = bucket.parameters.front().variable.value().device();
  bucket.payload =
      Tensor::zeros({size + (device == Device::cpu() ? flags : 0)}, {.device = device});
  bucket.buffer = bucket.payload.slice(0, 0, size);

  int64_t offset = 0;
  for (auto& [name, parameter] : bucket.parameters) {
    bucket.gradients.push_back(
        bucket.buffer.as_strided(parameter.shape(), parameter.value().strides(), offset));
    parameter.keep_grad_in(bucket.gradients.back());
    offset += padded_size(parameter);
  }
}

}  // namespace

std::vector<Bucket> make_buckets(const nn::Module& module, ProcessGroup& group,
                                 const DdpOptions& options) {
  const int virtual_ranks = options.virtual_ranks.value_or(group.size());
  std::vector<nn::NamedVariable> parameters = module.named_parameters();
  std::erase_if(parameters, [](const auto& named) { return !named.variable.requires_grad(); });
  double mb_after = 0;
  for (const auto& [name, parameter] : parameters) mb_after += mb_of(parameter);

  std::vector<Bucket> buckets;
  double filled = 0;
  for (const auto& [name, parameter] : std::views::reverse(parameters)) {
    const double mb = mb_of(parameter);
    mb_after -= mb;
    double limit = limit_of(options, virtual_ranks, mb_after);
    if (buckets.size() == 1) limit = std::min(limit, first_bucket_mb);
    if (buckets.empty() || filled + mb > limit) {
      buckets.push_back({.group = &group,
                         .virtual_ranks = virtual_ranks,
                         .index = static_cast<int>(buckets.size())});
      filled = 0;
    }
    buckets.back().parameters.push_back({name, parameter});
    filled += mb;
  }
  if (!buckets.empty()) buckets.back().is_last = true;
  for (int64_t flags = 0; Bucket & bucket : buckets) {
    flags += std::ssize(bucket.parameters);
    allocate_buffer(bucket, bucket.is_last && group.size() > 1 ? flags : 0);
  }
  return buckets;
}

}  // namespace lockstep::dist::internal
