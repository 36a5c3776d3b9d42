#include "cuda/cuda_backend.h"
#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/columns.cuh"

namespace lockstep::cuda {
namespace {

struct Largest {
  __device__ void add(const Largest& other) { value = fmaxf(value, other.value); }

  float value;
};

/// Of the logits less the largest.
struct Sums {
  __device__ void add(const Sums& other) {
    exponentials += other.exponentials;
    logits += other.logits;
  }

  float exponentials;
  float logits;
};

struct CrossEntropy {
  float* losses;
  float* grads;
  AnyArray logits;
  const int64_t* labels;
  int64_t classes;
  float smoothing;
  BadLabel* bad_label;
};

/// A block takes one sample, and its threads share out the classes.
__global__ void cross_entropy_by_row(CrossEntropy job) {
  const int64_t start = blockIdx.x * job.classes;
  const auto logit = [&](int64_t c) { return job.logits.read<float>(start + c); };

  Largest largest{-INFINITY};
  for (int64_t c = threadIdx.y; c < job.classes; c += blockDim.y) largest.add({logit(c)});
  const float shift = join_in_block(largest).value;

  Sums sums{};
  for (int64_t c = threadIdx.y; c < job.classes; c += blockDim.y)
    sums.add({expf(logit(c) - shift), logit(c) - shift});
  sums = join_in_block(sums);

  const int64_t label = job.labels[blockIdx.x];
  const float spread = job.smoothing / static_cast<float>(job.classes);
  for (int64_t c = threadIdx.y; c < job.classes; c += blockDim.y) {
    const float target = spread + (c == label ? 1 - job.smoothing : 0);
    job.grads[start + c] = expf(logit(c) - shift) / sums.exponentials - target;
  }

  if (threadIdx.y != 0) return;
  if (label < 0 || label >= job.classes) {
    *job.bad_label = {label, job.classes};
    job.losses[blockIdx.x] = NAN;
    return;
  }
  // Without smoothing, a logit of minus infinity in another class must not make the loss NaN.
  const float smoothed = job.smoothing > 0 ? spread * sums.logits : 0;
  job.losses[blockIdx.x] =
      logf(sums.exponentials) - (1 - job.smoothing) * (logit(label) - shift) - smoothed;
}

}  // namespace

void CudaBackend::cross_entropy(CrossEntropyRows& out, const Tensor& logits, const Tensor& labels,
                                double smoothing) {
  Grid grid = grid_over(logits.size(1), 1, {});
  grid.blocks.x = static_cast<unsigned>(logits.size(0));
  launch(stream_, grid, cross_entropy_by_row,
         CrossEntropy{mutable_address_of<float>(out.losses), mutable_address_of<float>(out.grads),
                      logits, address_of<int64_t>(labels), logits.size(1),
                      static_cast<float>(smoothing), bad_label_});
}

}  // namespace lockstep::cuda
