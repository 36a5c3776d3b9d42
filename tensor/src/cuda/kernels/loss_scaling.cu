#include <cmath>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/tensor_table.cuh"
#include "cuda/memory.h"

namespace lockstep::cuda {
namespace {

struct Gradient {
  float* values;
  int64_t count;
  bool is_aligned;
};

__global__ void unscale_all(const __grid_constant__ TensorTable<Gradient> table, const float* scale,
                            uint8_t* overflow) {
  const float divisor = *scale;
  bool all_finite = true;
  table.for_each_pack([&]<int Width>(const Gradient& grad, int64_t at, WidthOf<Width>) {
    auto values = load<Width>(grad.values + at);
    for (float& value : values) {
      value /= divisor;
      all_finite = all_finite && fabsf(value) < INFINITY;
    }
    store(grad.values + at, values);
  });
  if (!all_finite) *overflow = 1;  // Whoever writes, writes the same.
}

struct Bytes {
  std::byte* target;
  const std::byte* source;
  int64_t count;
  bool is_aligned;
};

__global__ void copy_all(const __grid_constant__ TensorTable<Bytes> table,
                         const uint8_t* condition) {
  if (condition != nullptr && *condition == 0) return;
  table.for_each_pack([]<int Width>(const Bytes& bytes, int64_t at, WidthOf<Width>) {
    using Word = Pack<std::byte, Width>;
    *reinterpret_cast<Word*>(bytes.target + at) = *reinterpret_cast<const Word*>(bytes.source + at);
  });
}

}  // namespace

void CudaBackend::unscale(Tensor& overflow, std::span<Tensor> grads, const Tensor& scale) {
  std::vector<Gradient> entries;
  for (Tensor& grad : grads)
    entries.push_back({mutable_address_of<float>(grad), grad.numel(), is_aligned(grad)});
  launch_over(stream_, entries, unscale_all, address_of<float>(scale),
              mutable_address_of<uint8_t>(overflow));
}

void CudaBackend::copy_each(std::span<Tensor> targets, std::span<const Tensor> sources,
                            const Tensor& condition) {
  std::vector<Bytes> entries;
  entries.reserve(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    entries.push_back({mutable_address_of(targets[i]), address_of(sources[i]),
                       static_cast<int64_t>(targets[i].nbytes()),
                       is_aligned(targets[i]) && is_aligned(sources[i])});
  }
  launch_over(stream_, entries, copy_all, address_of<uint8_t>(condition));
}

}  // namespace lockstep::cuda
