#include <cmath>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/columns.cuh"
#include "cuda/kernels/tensor_table.cuh"
#include "cuda/memory.h"

namespace lockstep::cuda {
namespace {

struct Clipped {
  /// Always, because alignment would otherwise decide the order of the sum.
  static constexpr bool is_aligned = true;

  float* values;
  int64_t count;
  int64_t first_part;  ///< Each block leaves the sum of its squares as a part.
};

struct Squares {
  __device__ void add(const Squares& other) { sum += other.sum; }

  float sum;
};

__global__ void sum_squares(const __grid_constant__ TensorTable<Clipped> table, float* parts) {
  Squares own{};
  int64_t part = 0;
  table.for_each_pack([&]<int Width>(const Clipped& tensor, int64_t at, WidthOf<Width>) {
    for (const float value : load<Width>(tensor.values + at)) own.add({value * value});
    part = tensor.first_part + at / elements_per_block;
  });
  own = join_in_block(own, 1);
  if (threadIdx.x == 0) parts[part] = own.sum;
}

__global__ void scale_down(const __grid_constant__ TensorTable<Clipped> table, const float* squares,
                           float most, float* norm) {
  const float length = sqrtf(*squares);
  if (thread_number() == 0) *norm = length;
  const float scale = smaller(most / (length + 1e-6F), 1.0F);
  if (scale == 1) return;
  table.for_each_pack([&]<int Width>(const Clipped& tensor, int64_t at, WidthOf<Width>) {
    auto values = load<Width>(tensor.values + at);
    for (float& value : values) value *= scale;
    store(tensor.values + at, values);
  });
}

}  // namespace

void CudaBackend::clip_norm(Tensor& norm, std::span<Tensor> tensors, double most) {
  std::vector<Tensor> plain;
  std::vector<Clipped> entries;
  int64_t part_count = 0;
  for (const Tensor& tensor : tensors) {
    const Tensor dense = tensor.is_dense() ? tensor : tensor.clone();
    plain.push_back(aligned(dense.to(DType::float32)));
    entries.push_back({mutable_address_of<float>(plain.back()), tensor.numel(), part_count});
    part_count += divide_up(tensor.numel(), elements_per_block);
  }
  Tensor parts = Tensor::empty({1, part_count, 1}, {.device = norm.device()});
  Tensor squares = Tensor::empty({1, 1}, {.device = norm.device()});
  launch_over(stream_, entries, sum_squares, mutable_address_of<float>(parts));
  reduce(squares, ReduceOp::sum, parts);
  launch_over(stream_, entries, scale_down, address_of<float>(squares), static_cast<float>(most),
              mutable_address_of<float>(norm));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!plain[i].shares_storage_with(tensors[i])) copy(tensors[i], plain[i]);
  }
}

}  // namespace lockstep::cuda
