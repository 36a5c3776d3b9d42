#pragma once

#include <span>
#include <vector>

#include "lockstep/tensor/random.h"

namespace lockstep::cli {

/// Random operands that are the same on every device.
class Operands {
 public:
  /// Values are rounded to `rounding`, so that float32 can be the reference for a narrower type.
  Operands(DType dtype, Device device, DType rounding)
      : options_{dtype, device}, rounding_(rounding) {}

  const TensorOptions& options() const { return options_; }

  /// Tensors of four dimensions are channels-last.
  Tensor normal(const Shape& shape);
  Tensor positive(const Shape& shape);
  /// Positive and float32 in every precision, as weights and statistics are.
  Tensor wide(const Shape& shape);

 private:
  Tensor placed(const Tensor& values) const;

  TensorOptions options_;
  DType rounding_;
  Rng rng_;
};

using Results = std::vector<Tensor>;

enum class Provider { kernels, cublas, cudnn };

struct OpCase {
  const char* name;
  Results (*run)(Operands& in);
  Provider provider = Provider::kernels;  ///< Who computes it on a GPU.
  bool is_float32_only = false;
};

/// Together they call every operation that a backend implements.
std::span<const OpCase> op_cases();

}  // namespace lockstep::cli
