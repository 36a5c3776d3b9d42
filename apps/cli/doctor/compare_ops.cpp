#include <array>
#include <cmath>

#include <fmt/ranges.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/ops.h"

#include "doctor/checks.h"

namespace lockstep::cli {
namespace {

struct Precision {
  const char* name;
  DType dtype;
  double tolerance;  ///< A few roundings, as a share of a result's largest element.
  bool is_tf32 = false;
};

constexpr Precision fp32{"fp32", DType::float32, 1e-4};
/// Every instruction set and thread count must give the same bits.
constexpr Precision exact_fp32{"fp32", DType::float32, 0};
constexpr std::array precisions = {fp32, Precision{"tf32", DType::float32, 4e-3, true},
                                   Precision{"bf16", DType::bfloat16, 2e-2},
                                   Precision{"fp16", DType::float16, 4e-3}};

bool applies(const OpCase& op, const Precision& precision) {
  if (precision.is_tf32) return op.provider != Provider::kernels;
  return !op.is_float32_only || precision.dtype == DType::float32;
}

Results run_on(Device device, const OpCase& op, DType dtype, DType rounding) {
  Operands operands(dtype, device, rounding);
  return op.run(operands);
}

Results run_on_plainest_cpu(const OpCase& op, DType rounding) {
  const std::string instruction_set = cpu::instruction_set();
  const int threads = cpu::threads();
  cpu::set_instruction_set("portable");
  cpu::set_threads(1);
  Results results = run_on(Device::cpu(), op, DType::float32, rounding);
  cpu::set_instruction_set(instruction_set);
  cpu::set_threads(threads);
  return results;
}

/// Throws if a result is too far off. Integers must be equal.
double largest_error(const Results& actual, const Results& expected, double tolerance) {
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const Tensor want = expected[i].to(DType::float32);
    const Tensor got = actual[i].to(Device::cpu()).to(DType::float32);
    const double difference = max(abs(got - want)).item();
    const double error = difference == 0 ? 0 : difference / max(abs(want)).item();
    const double allowed = is_floating(expected[i].dtype()) ? tolerance : 0;
    internal::require(error <= allowed, "result {} of {} is off by {:.1e}, where {:.0e} is allowed",
                      i + 1, expected.size(), error, allowed);
    largest = std::fmax(largest, error);
  }
  return largest;
}

std::string advice_on(Device device, Provider provider) {
  if (device == Device::cpu()) {
    return fmt::format(
        "The CPU's kernels disagree. Report this output, and set LOCKSTEP_CPU_ISA to the next of "
        "these, "
        "which are ever slower: {}.",
        fmt::join(cpu::supported_instruction_sets(), ", "));
  }
  if (provider == Provider::kernels) {
    return "Lockstep's own kernels fail. Stop other programs on this GPU, and look for errors in "
           "`nvidia-smi -q`. If there are none, report the result of scripts/gpu-check. Until "
           "then, train with --device cpu.";
  }
  return fmt::format(
      "{0} fails. See that LD_LIBRARY_PATH leads to one whole copy of {0}, made for the runtime's "
      "CUDA version, or install it again. {1}=1 makes it explain its errors. Until then, train in "
      "a precision that passed, or with --device cpu.",
      provider == Provider::cublas ? "cuBLAS" : "cuDNN",
      provider == Provider::cublas ? "CUBLAS_LOGDEST_DBG=stderr CUBLAS_LOGINFO_DBG"
                                   : "CUDNN_LOGDEST_DBG=stderr CUDNN_LOGLEVEL_DBG");
}

void compare(Device device, const Precision& precision, Findings& findings) {
  cuda::set_tf32(precision.is_tf32);
  int passed = 0;
  double largest = 0;
  for (const OpCase& op : op_cases()) {
    if (!applies(op, precision)) continue;
    try {
      const Results expected = device == Device::cpu()
                                   ? run_on_plainest_cpu(op, precision.dtype)
                                   : run_on(Device::cpu(), op, DType::float32, precision.dtype);
      const Results actual = run_on(device, op, precision.dtype, precision.dtype);
      largest = std::fmax(largest, largest_error(actual, expected, precision.tolerance));
      ++passed;
    } catch (const Error& error) {
      findings.fail(precision.name, fmt::format("{} on {}: {}", op.name, device, error.what()),
                    advice_on(device, op.provider));
    }
  }
  if (passed == 0) return;
  const std::string margin =
      precision.tolerance == 0 ? "exactly" : fmt::format("to within {:.1e}", largest);
  Findings::pass(precision.name, fmt::format("{} groups of operations agree, {}", passed, margin));
}

}  // namespace

void compare_ops(Device device, Findings& findings) {
  if (device == Device::cpu()) return compare(device, exact_fp32, findings);
  const bool has_all = cuda::device_info(device.index).has_bfloat16_and_tf32();
  for (const Precision& precision : precisions) {
    const bool needs_ampere = precision.is_tf32 || precision.dtype == DType::bfloat16;
    if (has_all || !needs_ampere) {
      compare(device, precision, findings);
    } else {
      Findings::fact(precision.name, "needs compute capability 8.0");
    }
  }
}

}  // namespace lockstep::cli
