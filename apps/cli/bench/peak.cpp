#include <cmath>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/fma_loop.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "bench/measure.h"
#include "loop/device.h"
#include "text/format.h"

namespace lockstep::cli::bench {
namespace {

/// By the best sample: whatever else the machine does can only make one slower.
Result peak_of(std::string name, double flop, const Timing& timing) {
  return {.kind = "peak",
          .name = std::move(name),
          .seconds = timing,
          .figures = {{"flop", flop}, {"flop_per_second", flop / timing.min}}};
}

Result time_fma_loop(const Request& request, dist::ProcessGroup& group) {
  int64_t flop = 0;
  const Timing timing =
      time_calls(group, [&] { flop = internal::run_fma_loop(); }, {.seconds = request.seconds});
  return peak_of(
      fmt::format("fma {} on {}", cpu::instruction_set(), train::counted(cpu::threads(), "thread")),
      static_cast<double>(flop), timing);
}

/// The matrices grow until they fill the GPU, unless it is too slow for that.
Result time_large_matmul(const Request& request, dist::ProcessGroup& group) {
  constexpr int64_t largest_side = 8192;
  constexpr double long_enough = 0.005;
  const DType dtype = train::compute_type(request).value_or(DType::float32);
  Rng rng;
  for (int64_t side = 128;; side *= 2) {
    const Tensor matrix = randn({side, side}, rng, {.dtype = dtype, .device = group.device()});
    const auto multiply = [&] { matmul(matrix, matrix); };
    if (side < largest_side && time_calls(group, multiply, {}).min < long_enough) continue;
    return peak_of(fmt::format("matmul {0}x{0}x{0}", side), 2 * std::pow(side, 3),
                   time_calls(group, multiply, {.seconds = request.seconds}));
  }
}

}  // namespace

Results measure_peak(const Request& request, dist::ProcessGroup& group) {
  return {group.device() == Device::cpu() ? time_fma_loop(request, group)
                                          : time_large_matmul(request, group)};
}

}  // namespace lockstep::cli::bench
