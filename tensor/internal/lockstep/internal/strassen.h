#pragma once

#include "lockstep/tensor/tensor.h"

/// A linear layer's products by Strassen's algorithm, with 7/8 of matmul's multiplications. They
/// round otherwise, and a row's rounding depends on other rows. So they suit training, whose
/// batches are the same on any world size, but not validation.
namespace lockstep::internal {

/// Whether `input`, [rows, in], and `weight`, [out, in], are float32 on the CPU, with enough rows
/// and with sizes that the kernels take.
bool suits_strassen(const Tensor& input, const Tensor& weight);

/// a x b + bias. `bias` may be undefined.
Tensor strassen_matmul(const Tensor& a, const Tensor& b, const Tensor& bias);

struct LinearGrads {
  Tensor weight;
  Tensor bias;
};

/// grad^T x input, and the sum of the rows of `grad`.
LinearGrads strassen_linear_grads(const Tensor& grad, const Tensor& input);

}  // namespace lockstep::internal
