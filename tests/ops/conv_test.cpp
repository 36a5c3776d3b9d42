#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "lockstep/autograd/image_ops.h"

#include "ops/harness.h"
#include "ops/image_reference.h"

namespace lockstep::testing {
namespace {

using reference::Axis;
using reference::Window;

/// Winograd's transforms magnify rounding errors by about ten.
constexpr double winograd_tolerance = 3e-5;

struct Problem {
  Sizes input;
  int64_t filters = 1;
  Window window;
  int64_t groups = 1;
  int64_t zeros_per_gradient = 0;  ///< In the output's gradient, on average.
};

Window square(const Axis& axis) {
  return {axis, axis};
}

Window three_by_three(int64_t padding = 1) {
  return square({.kernel = 3, .padding = padding});
}

Arrays random_inputs(Trial& trial, const Problem& problem) {
  const auto& [input, filters, window, groups, zeros] = problem;
  Arrays inputs{trial.uniform(input), trial.uniform({filters, input[1] / groups, window.rows.kernel,
                                                     window.columns.kernel})};
  if (trial.coin()) inputs.push_back(trial.uniform({filters}));
  return inputs;
}

void check_conv(Trial& trial, const Problem& problem) {
  const auto& [rows, columns] = problem.window;
  const Conv2dOptions options{.stride = {rows.stride, columns.stride},
                              .padding = {rows.padding, columns.padding},
                              .dilation = {rows.dilation, columns.dilation},
                              .groups = problem.groups};
  SCOPED_TRACE(fmt::format("stride {}x{}, padding {}x{}, dilation {}x{}", rows.stride,
                           columns.stride, rows.padding, columns.padding, rows.dilation,
                           columns.dilation));
  const Operation convolve = both_forms([&](const auto& x) {
    return x.size() == 3 ? conv2d(x[0], x[1], x[2], options) : conv2d(x[0], x[1], {}, options);
  });
  const Arrays inputs = random_inputs(trial, problem);
  Array upstream = trial.uniform(problem.window.output_sizes(problem.input, problem.filters));
  for (int64_t i = 0; problem.zeros_per_gradient > 0 && i < upstream.numel(); ++i) {
    if (trial.between(0, problem.zeros_per_gradient) > 0) upstream[i] = 0;
  }
  trial.check(convolve, inputs, reference::conv2d(inputs, problem.window, upstream));
}

void check_each(const std::vector<Problem>& problems, double tolerance) {
  int seed = 0;
  for (const Problem& problem : problems) {
    Trial trial(seed++);
    trial.tolerance = tolerance;
    check_conv(trial, problem);
  }
}

/// A size of input that is at most `slack` more than the least that the axis takes.
int64_t fitting_size(Trial& trial, const Axis& axis, int64_t slack) {
  return std::max<int64_t>(axis.span() - 2 * axis.padding, 1) + trial.between(0, slack);
}

TEST(Conv2d, TheReferenceGradientsAgreeWithCentralDifferences) {
  Trial trial(0);
  const Window window{{.kernel = 3, .stride = 2, .padding = 1}, {.kernel = 2, .dilation = 2}};
  const Arrays inputs{trial.uniform({2, 4, 4, 5}), trial.uniform({6, 2, 3, 2}), trial.uniform({6})};
  const Array upstream = trial.uniform(window.output_sizes(inputs[0].sizes, 6));
  const Outcome written = reference::conv2d(inputs, window, upstream);
  const Outcome measured = reference::differentiate(
      [&](const Arrays& x) { return reference::conv2d(x, window, upstream).result; }, inputs,
      upstream);
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(is_close(upload(written.gradients[i]), measured.gradients[i]));
  }
}

TEST(Conv2d, CorrelatesWithoutFlippingAndGivesChannelsLast) {
  const Tensor result =
      conv2d(upload({{1, 1, 2, 3}, {1, 2, 3, 4, 5, 6}}),
             upload({{2, 1, 2, 2}, {1, 0, 0, 0, 0, 0, 1, 10}}), upload({{2}, {0.5, 0}}));
  EXPECT_TRUE(is_close(result, {{1, 2, 1, 2}, {1.5, 2.5, 54, 65}}));
  EXPECT_TRUE(result.is_contiguous(Layout::channels_last));
}

TEST(Conv2d, WithAnyStridePaddingDilationAndGroups) {
  for_each_trial(96, [](Trial& trial) {
    const auto random_axis = [&] {
      return Axis{.kernel = trial.between(1, 4),
                  .stride = trial.one_of({1, 1, 2, 3}),
                  .padding = trial.between(0, 3),
                  .dilation = trial.one_of({1, 1, 2, 3})};
    };
    const Window window{random_axis(), random_axis()};
    const int64_t groups = trial.one_of({1, 1, 2, 3});
    check_conv(trial, {.input = {trial.one_of({1, 2, 5, 37}), groups * trial.one_of({1, 2, 3, 7}),
                                 fitting_size(trial, window.rows, 6),
                                 fitting_size(trial, window.columns, 6)},
                       .filters = groups * trial.one_of({1, 2, 5}),
                       .window = window,
                       .groups = groups});
  });
}

TEST(Conv2d, InTheLayersOfKnownModels) {
  check_each(
      {
          {{37, 1, 28, 28}, 6, square({.kernel = 5, .padding = 2})},
          {{5, 6, 14, 14}, 16, square({.kernel = 5})},
          {{5, 3, 16, 16}, 64, three_by_three()},
          {{1, 3, 33, 31}, 64, square({.kernel = 7, .stride = 2, .padding = 3})},
          {{37, 16, 8, 8}, 32, square({.kernel = 3, .stride = 2, .padding = 1})},
          {{37, 64, 4, 4}, 128, square({.kernel = 1, .stride = 2})},
          {{5, 70, 7, 7}, 33, square({.kernel = 1})},
          {{5, 19, 9, 9}, 19, three_by_three(), 19},
      },
      // cuDNN may take a Winograd engine for any of them.
      device() == Device::cpu() ? 4e-6 : winograd_tolerance);
}

TEST(Conv2d, OfAnEmptyBatch) {
  check_each({{{0, 3, 5, 5}, 2, square({.kernel = 2})}, {{0, 8, 5, 5}, 8, three_by_three()}}, 0);
}

TEST(Conv2d, KeepsANanInsideItsSample) {
  for (const int64_t channels : {2, 16}) {
    Trial trial(0);
    Array input = trial.uniform({3, channels, 5, 5});
    const Array weight = trial.uniform({channels, channels, 3, 3});
    const Array clean =
        reference::conv2d({input, weight}, three_by_three(), Array::zeros(input.sizes)).result;
    input[input.numel() / 3] = not_a_number;
    with_each_kernel_set([&] {
      const Tensor result = conv2d(upload(input), upload(weight), {}, {.padding = 1});
      EXPECT_TRUE(std::isnan(download(result.select(0, 1))[0]));
      EXPECT_TRUE(is_close(result.slice(0, 0, 3, 2), reference::slice(clean, 0, 0, 3, 2),
                           winograd_tolerance));
    });
  }
}

// Backends have special algorithms for 3x3 kernels with stride 1, which cut images into tiles and
// channels into panels.

TEST(Conv3x3, OnEverySmallMapWithEveryPadding) {
  std::vector<Problem> problems;
  for (int64_t padding = 0; padding <= 2; ++padding) {
    for (int64_t size = padding == 0 ? 3 : 1; size <= 9; ++size) {
      problems.push_back({{2, 8, size, size}, 13, three_by_three(padding)});
    }
  }
  check_each(problems, winograd_tolerance);
}

TEST(Conv3x3, WithAnyChannelsAndUnevenPadding) {
  for_each_trial(40, [](Trial& trial) {
    trial.tolerance = winograd_tolerance;
    const Sizes channels{8, 8, 9, 13, 16, 17, 33, 64, 70};
    const Window window{{.kernel = 3, .padding = trial.between(0, 2)},
                        {.kernel = 3, .padding = trial.between(0, 2)}};
    check_conv(trial, {.input = {trial.between(1, 3), trial.one_of(channels),
                                 fitting_size(trial, window.rows, 9),
                                 fitting_size(trial, window.columns, 9)},
                       .filters = trial.one_of(channels),
                       .window = window});
  });
}

TEST(Conv3x3, WithMoreChannelsThanTiles) {
  check_each(
      {
          {{1, 130, 1, 1}, 130, three_by_three()},
          {{2, 130, 4, 4}, 70, three_by_three()},
          {{3, 64, 5, 3}, 130, three_by_three(2)},
          {{5, 128, 3, 3}, 192, three_by_three(0)},
          {{13, 13, 5, 5}, 70, three_by_three()},
          {{101, 130, 1, 1}, 130, three_by_three()},
          {{1, 8, 2, 7}, 130, three_by_three()},
          {{1, 130, 7, 2}, 8, three_by_three()},
      },
      winograd_tolerance);
}

TEST(Conv3x3, WithHundredsOfTiles) {
  check_each(
      {
          {{37, 8, 13, 11}, 13, three_by_three()},
          {{1, 13, 61, 67}, 8, three_by_three(0)},
          {{37, 70, 5, 5}, 13, three_by_three(2)},
          {{37, 8, 5, 9}, 130, three_by_three()},
          {{301, 130, 1, 1}, 70, three_by_three()},
          {{131, 64, 1, 5}, 64, three_by_three()},
          {{1201, 8, 2, 2}, 8, three_by_three()},
      },
      winograd_tolerance);
}

TEST(Conv3x3, AtStrideTwo) {
  const Window halving = square({.kernel = 3, .stride = 2, .padding = 1});
  check_each(
      {
          {{1, 64, 8, 8}, 64, halving},
          {{2, 70, 7, 13}, 65, halving},
          {{1, 64, 14, 21}, 130, halving},
          {{19, 64, 16, 15}, 64, halving},
          {{2, 200, 5, 8}, 200, halving},
      },
      winograd_tolerance);
}

TEST(Conv3x3, AtStrideTwoWithEverySizeOfPartialTile) {
  std::vector<Problem> problems;
  for (int64_t rest = 1; rest <= 7; ++rest) {
    problems.push_back(
        {{1, 64, 24 + rest, 32 - rest}, 64, square({.kernel = 3, .stride = 2, .padding = 1})});
  }
  check_each(problems, winograd_tolerance);
}

TEST(Conv3x3, WithManyPairsOfPanels) {
  check_each({{{131, 200, 1, 2}, 193, three_by_three()}}, winograd_tolerance);
}

TEST(Conv2d, WithFewFiltersAndWideWindows) {
  for_each_trial(24, [](Trial& trial) {
    const Axis columns{.kernel = trial.between(3, 7),
                       .stride = trial.between(1, 2),
                       .padding = trial.between(0, 3)};
    check_conv(trial, {.input = {trial.between(1, 3), trial.between(1, 4), 4,
                                 fitting_size(trial, columns, 9)},
                       .filters = trial.between(1, 8),
                       .window = {{.kernel = 2}, columns}});
  });
}

TEST(Conv2d, WithADilatedWindowAsWideAsTheImage) {
  check_each({{{2, 16, 4, 3}, 4, {{.kernel = 2}, {.kernel = 2, .dilation = 2}}}}, 4e-6);
}

TEST(Conv2d, WithLargeImagesOrManyTaps) {
  check_each(
      {
          {{3, 2, 47, 39}, 9, square({.kernel = 4, .padding = 2})},
          {{45, 90, 5, 5}, 130, square({.kernel = 4, .stride = 2, .padding = 1})},
          {{3, 130, 15, 15}, 200, square({.kernel = 1})},
      },
      device() == Device::cpu() ? 4e-6 : winograd_tolerance);
}

// The CPU leaves zeros out of a weight's gradient, if there are many.

TEST(Conv2d, WithASparseGradientAndAnyWindow) {
  for_each_trial(48, [](Trial& trial) {
    if (device() != Device::cpu()) trial.tolerance = winograd_tolerance;
    const auto random_axis = [&] {
      return Axis{.kernel = trial.one_of({2, 4, 5}),
                  .stride = trial.one_of({1, 1, 2, 3}),
                  .padding = trial.one_of({0, 0, 1, 3}),
                  .dilation = trial.one_of({1, 1, 2})};
    };
    const Window window{random_axis(), random_axis()};
    check_conv(trial, {.input = {trial.one_of({1, 2, 9}), trial.one_of({1, 3, 4, 9}),
                                 fitting_size(trial, window.rows, 9),
                                 fitting_size(trial, window.columns, 9)},
                       .filters = trial.one_of({1, 6, 16, 19}),
                       .window = window,
                       .zeros_per_gradient = trial.one_of({7, 30, 1000})});
  });
}

TEST(Conv2d, WithASparseGradientAndManyPixelsOrTaps) {
  check_each(
      {
          {{9, 1, 28, 28}, 6, square({.kernel = 5, .padding = 2}), 1, 4},
          {{13, 6, 14, 14}, 16, square({.kernel = 5}), 1, 4},
          {{2, 50, 7, 7}, 130, square({.kernel = 4}), 1, 4},
      },
      device() == Device::cpu() ? 4e-6 : winograd_tolerance);
}

// The CPU lays narrow groups side by side in its vectors, and takes wide ones in turn.

TEST(GroupedConv, WithAnyWidthAndWindow) {
  for_each_trial(96, [](Trial& trial) {
    if (device() != Device::cpu()) trial.tolerance = winograd_tolerance;
    const auto random_axis = [&] {
      return Axis{.kernel = trial.one_of({1, 2, 3, 3, 5}),
                  .stride = trial.one_of({1, 1, 2, 2, 3, 7}),
                  .padding = trial.between(0, 3),
                  .dilation = trial.one_of({1, 1, 2})};
    };
    const Window window{random_axis(), random_axis()};
    const Sizes widths{1, 1, 2, 3, 4, 8, 9, 20};
    const int64_t depth = trial.one_of(widths);
    const int64_t width = trial.coin() ? depth : trial.one_of(widths);
    const int64_t groups = trial.between(2, std::max<int64_t>(40 / std::max(depth, width), 2));
    check_conv(trial,
               {.input = {trial.between(1, 3), groups * depth, fitting_size(trial, window.rows, 6),
                          fitting_size(trial, window.columns, 6)},
                .filters = groups * width,
                .window = window,
                .groups = groups});
  });
}

TEST(GroupedConv, Depthwise) {
  std::vector<Problem> problems;
  for (const int64_t kernel : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      const Window window = square({.kernel = kernel, .stride = stride, .padding = kernel / 2});
      problems.push_back({{2, 35, 9, 8}, 35, window, 35});
      problems.push_back({{2, 11, 7, 7}, 11 * kernel, window, 11});
    }
  }
  check_each(problems, device() == Device::cpu() ? 4e-6 : winograd_tolerance);
}

TEST(GroupedConv, WithSeveralBlocksOfRowsOrSamplesOrFilters) {
  const Window halving = square({.kernel = 3, .stride = 2, .padding = 1});
  check_each(
      {
          {{2, 3, 47, 39}, 3, three_by_three(), 3},
          {{2, 3, 101, 67}, 6, halving, 3},
          {{1, 2, 97, 95}, 2, square({.kernel = 2, .stride = 3, .padding = 2, .dilation = 2}), 2},
          {{401, 4, 5, 5}, 4, three_by_three(), 2},
          {{2, 24, 13, 13}, 24, three_by_three(), 3},
          {{2, 24, 13, 13}, 24, three_by_three(), 6},
          {{3, 140, 5, 5}, 150, halving, 2},
          {{2, 600, 3, 3}, 600, square({.kernel = 1}), 2},
          {{1, 700, 7, 7}, 700, square({.kernel = 7, .padding = 1}), 700},
          {{1, 2, 1, 1}, 2, square({.kernel = 1, .stride = 9, .padding = 3}), 2},
      },
      device() == Device::cpu() ? 4e-6 : winograd_tolerance);
}

TEST(GroupedConv, KeepsANanInsideItsGroup) {
  for (const int64_t width : {1, 3, 4, 20}) {
    Trial trial(0);
    Array input = trial.uniform({1, 5 * width, 4, 4});
    const Array weight = trial.uniform({5 * width, width, 3, 3});
    const Array clean =
        reference::conv2d({input, weight}, three_by_three(), Array::zeros(input.sizes)).result;
    input[input.numel() - 1] = not_a_number;
    with_each_kernel_set([&] {
      const Tensor result = conv2d(upload(input), upload(weight), {}, {.padding = 1, .groups = 5});
      EXPECT_TRUE(std::isnan(download(result)[input.numel() - 1]));
      EXPECT_TRUE(is_close(result.slice(1, 0, 4 * width),
                           reference::slice(clean, 1, 0, 4 * width, 1), winograd_tolerance));
    });
  }
}

TEST(Conv3x3, JustOutsideTheReachOfTheSpecialAlgorithms) {
  check_each(
      {
          {{2, 7, 6, 6}, 8, three_by_three()},
          {{2, 8, 6, 6}, 7, three_by_three()},
          {{2, 8, 6, 6}, 8, three_by_three(3)},
          {{2, 16, 6, 6}, 16, three_by_three(), 2},
          {{2, 8, 6, 6}, 8, {{.kernel = 3}, {.kernel = 3, .stride = 2}}},
          {{2, 8, 6, 6}, 8, {{.kernel = 3}, {.kernel = 3, .dilation = 2}}},
          {{2, 8, 6, 6}, 8, {{.kernel = 3}, {.kernel = 1}}},
      },
      winograd_tolerance);
}

}  // namespace
}  // namespace lockstep::testing
