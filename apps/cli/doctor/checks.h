#pragma once

#include <string>
#include <vector>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "launch/outcome.h"

namespace lockstep::cli {

/// Prints each check as it ends, so that a crash or a hang shows where it happened.
class Findings {
 public:
  static void heading(const std::string& title);
  static void fact(const std::string& subject, const std::string& text);
  static void pass(const std::string& subject, const std::string& text);
  /// Something is amiss that training on this machine does not need.
  void warn(const std::string& subject, const std::string& text, const std::string& advice);
  void fail(const std::string& subject, const std::string& text, const std::string& advice);

  /// Prints the advice, each piece once.
  train::Outcome conclude() const;

 private:
  void advise(const std::string& advice);

  std::vector<std::string> failures_;
  std::vector<std::string> advice_;
};

/// Random operands that are the same on every device.
class Operands {
 public:
  /// Values are rounded to `rounding`, so that float32 can be the reference for a narrower type.
  Operands(DType dtype, Device device, DType rounding)
      : options_{dtype, device}, rounding_(rounding) {}

  const TensorOptions& options() const { return options_; }

  /// Tensors of four dimensions are channels-last.
  Tensor normal(const Shape& shape) { return placed(randn(shape, rng_)); }
  Tensor positive(const Shape& shape) { return placed(rand(shape, rng_) + 0.5); }
  /// Positive and float32 in every precision, as weights and statistics are.
  Tensor wide(const Shape& shape) { return (rand(shape, rng_) + 0.5).to(options_.device); }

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
std::vector<OpCase> op_cases();

/// The CPU's chosen instruction set on all threads against the portable one on a single thread, or
/// a GPU in each precision that it has against the CPU in float32.
void compare_ops(Device device, Findings& findings);

/// Starts ranks as processes on loopback: over Gloo, and with `gpus` above 0 also over NCCL.
void check_collectives(int gpus, bool has_nccl, Findings& findings);

}  // namespace lockstep::cli
