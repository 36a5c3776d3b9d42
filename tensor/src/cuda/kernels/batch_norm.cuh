#pragma once

#include <cmath>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/columns.cuh"
#include "cuda/kernels/packs.cuh"
#include "cuda/memory.h"

/// What the stages of batch norm share. A batch is a matrix with a row for each pixel and a column
/// for each channel. A thread keeps to `Width` neighbouring channels, whose constants stay in its
/// registers.
namespace lockstep::cuda {

struct BatchSize {
  explicit BatchSize(const Tensor& batch)
      : rows(batch.numel() / batch.size(1)), channels(batch.size(1)) {}

  Grid grid(int width, int64_t most_blocks_in_y) const {
    return grid_over(rows, channels / width, {.blocks_in_y = most_blocks_in_y});
  }

  /// Calls visit(index of the first element) for each of this thread's rows.
  template <typename Visit>
  __device__ void for_each_row(int64_t channel, const Visit& visit) const {
#pragma unroll 2
    for (int64_t row = first_row(); row < rows; row += row_step()) visit(row * channels + channel);
  }

  int64_t rows;
  int64_t channels;
};

struct NormalizationArrays {
  explicit NormalizationArrays(const Normalization& normalization)
      : mean(address_of<float>(normalization.moments.mean)),
        variance(address_of<float>(normalization.moments.variance)),
        weight(address_of<float>(normalization.weight)),
        bias(address_of<float>(normalization.bias)),
        epsilon(static_cast<float>(normalization.epsilon)) {}

  __device__ float inverse_deviation(int64_t channel) const {
    return 1 / sqrtf(variance[channel] + epsilon);
  }

  const float* mean;
  const float* variance;
  const float* weight;
  const float* bias;
  float epsilon;
};

template <typename T>
struct BackwardArrays {
  explicit BackwardArrays(const BatchNormBackward& pass)
      : grad(address_of<T>(pass.grad)),
        input(address_of<T>(pass.input)),
        relu_output(address_of<T>(pass.relu_output)),
        normalization(pass.normalization) {}

  /// The gradient from before the ReLU, if there was one.
  template <int Width>
  __device__ Floats<Width> load_grad(int64_t at) const {
    Floats<Width> values = load<Width>(grad + at);
    if (relu_output == nullptr) return values;
    const Floats<Width> outputs = load<Width>(relu_output + at);
    for (int i = 0; i < Width; ++i) values[i] = outputs[i] <= 0 ? 0 : values[i];
    return values;
  }

  const T* grad;
  const T* input;
  const T* relu_output;
  NormalizationArrays normalization;
};

inline BatchNormBackward aligned(const BatchNormBackward& pass) {
  return {aligned(pass.grad), aligned(pass.input), pass.relu_output, pass.normalization};
}

}  // namespace lockstep::cuda
