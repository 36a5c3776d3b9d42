#include "bucket.h"

#include <algorithm>
#include <ranges>

namespace lockstep::dist::internal {
namespace {

constexpr double bytes_per_mb = 1 << 20;

/// The first bucket is small, so that communication starts early.
constexpr double first_bucket_mb = 1;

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
  const double bucket_mb = options.sync == SyncMode::naive ? 0 : options.bucket_mb;
  const std::vector<nn::NamedVariable> parameters = module.named_parameters();
  std::vector<Bucket> buckets;
  double room = 0;
  for (const auto& [name, parameter] : std::views::reverse(parameters)) {
    if (!parameter.requires_grad()) continue;
    const double mb = static_cast<double>(parameter.value().nbytes()) / bytes_per_mb;
    if (buckets.empty() || mb > room) {
      room = buckets.empty() ? std::min(first_bucket_mb, bucket_mb) : bucket_mb;
      buckets.push_back({.group = &group,
                         .virtual_ranks = options.virtual_ranks.value_or(group.size()),
                         .index = static_cast<int>(buckets.size())});
    }
    buckets.back().parameters.push_back({name, parameter});
    room -= mb;
  }
  if (!buckets.empty()) buckets.back().is_last = true;
  for (int64_t flags = 0; Bucket & bucket : buckets) {
    flags += std::ssize(bucket.parameters);
    allocate_buffer(bucket, bucket.is_last && group.size() > 1 ? flags : 0);
  }
  return buckets;
}

}  // namespace lockstep::dist::internal
