#include "lockstep/dist/compression.h"

namespace lockstep::dist {

Work Bf16CompressHook::run(const GradBucket& bucket) {
  if (bucket.index() >= std::ssize(buckets_)) buckets_.resize(bucket.index() + 1);
  auto& [rounded, average] = buckets_[bucket.index()];
  const Tensor buffer = bucket.buffer();
  if (!rounded.defined() || rounded.shape() != buffer.shape())
    rounded = Tensor::empty(buffer.shape(), {DType::bfloat16, buffer.device()});
  rounded.copy_from(buffer);
  const Work averaged = average.add(bucket, rounded);
  if (!bucket.is_last_virtual_rank()) return {};
  return Work([averaged, bucket, result = rounded] {
    averaged.wait();
    bucket.buffer().copy_from(result);
  });
}

}  // namespace lockstep::dist
