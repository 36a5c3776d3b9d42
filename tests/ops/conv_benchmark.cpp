// Lockstep's side of `scripts/compare/run grouped`. Prints the seconds of the fastest of CALLS
// forward and backward passes through a layer, whose padding is half its kernel.

#include <algorithm>
#include <array>
#include <ctime>
#include <iostream>
#include <limits>
#include <string>

#include "lockstep/internal/gradient_ops.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/image_ops.h"
#include "lockstep/tensor/random.h"

namespace lockstep {
namespace {

/// One thread is timed by its own clock, which stops while other programs have the core.
double seconds_now() {
  timespec now{};
  clock_gettime(cpu::threads() == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

double time_layer(const std::array<int64_t, 8>& arguments) {
  const auto [calls, batch, size, channels, filters, groups, kernel, stride] = arguments;
  const Conv2dOptions options{.stride = stride, .padding = kernel / 2, .groups = groups};
  Rng rng(0);
  const auto noise = [&](const Shape& shape) {
    return rand(shape, rng).contiguous(Layout::channels_last);
  };
  const Tensor input = noise({batch, channels, size, size});
  const Tensor weight = noise({filters, channels / groups, kernel, kernel});
  const Tensor grad = conv2d(input, weight, {}, options);
  double best = std::numeric_limits<double>::infinity();
  for (int64_t call = 0; call < calls; ++call) {
    const double start = seconds_now();
    conv2d(input, weight, {}, options);
    internal::conv2d_backward_input(grad, weight, input.shape(), options);
    internal::conv2d_backward_weight(grad, input, weight.shape(), options);
    best = std::min(best, seconds_now() - start);
  }
  return best;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  std::array<int64_t, 8> arguments{};
  if (argc != std::ssize(arguments) + 1) {
    throw lockstep::InputError(
        "usage: conv_benchmark CALLS BATCH SIZE CHANNELS FILTERS GROUPS KERNEL STRIDE");
  }
  std::transform(argv + 1, argv + argc, arguments.begin(),
                 [](const char* text) { return std::max(std::stoll(text), 1LL); });
  std::cout << lockstep::time_layer(arguments) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
