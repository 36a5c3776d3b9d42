#include <algorithm>

#include <fmt/format.h>

#include "lockstep/autograd/image_ops.h"

#include "ops/harness.h"
#include "ops/image_reference.h"

namespace lockstep::testing {
namespace {

using reference::Axis;
using reference::Window;

constexpr int pool_trials = 64;

Sizes random_images(Trial& trial, int64_t min_height, int64_t min_width) {
  return {trial.one_of({0, 1, 1, 2, 2, 3, 5}), trial.one_of({1, 3, 6, 16, 17, 70}),
          min_height + trial.between(0, 7), min_width + trial.between(0, 7)};
}

struct Pooling {
  Tensor (*on_tensor)(const Tensor&, const Pool2dOptions&);
  Variable (*on_variable)(const Variable&, const Pool2dOptions&);
  Outcome (*expected)(const Array&, const Window&, const Array&);

  void check(Trial& trial, const Array& input, const Window& window) const {
    const auto& [rows, columns] = window;
    Pool2dOptions options{.kernel = {rows.kernel, columns.kernel},
                          .padding = {rows.padding, columns.padding}};
    if (const Size2d stride{rows.stride, columns.stride}; stride != options.kernel) {
      options.stride = stride;
    }
    SCOPED_TRACE(fmt::format("kernel {}x{}, stride {}x{}, padding {}x{}", rows.kernel,
                             columns.kernel, rows.stride, columns.stride, rows.padding,
                             columns.padding));
    const Array upstream = trial.uniform(window.output_sizes(input.sizes, input.sizes[1]));
    trial.check({[&](const Tensors& x) { return on_tensor(x[0], options); },
                 [&](const Variables& x) { return on_variable(x[0], options); }},
                {input}, expected(input, window, upstream));
  }

  void check_random_windows(Array (*values)(Trial&, const Sizes&)) const {
    for_each_trial(pool_trials, [&](Trial& trial) {
      const auto random_axis = [&] {
        const int64_t kernel = trial.between(1, 4);
        return Axis{.kernel = kernel,
                    .stride = trial.one_of({kernel, kernel, 1, 2, 3}),
                    .padding = trial.between(0, kernel / 2)};
      };
      const auto least = [](const Axis& axis) {
        return std::max<int64_t>(axis.kernel - 2 * axis.padding, 1);
      };
      const Window window{random_axis(), random_axis()};
      const Sizes sizes = random_images(trial, least(window.rows), least(window.columns));
      check(trial, values(trial, sizes), window);
    });
  }
};

constexpr Pooling max_pooling{max_pool2d, max_pool2d, reference::max_pool2d};
constexpr Pooling average_pooling{avg_pool2d, avg_pool2d, reference::avg_pool2d};

constexpr Axis halving{.kernel = 2, .stride = 2};
constexpr Axis overlapping{.kernel = 3, .stride = 2, .padding = 1};

Array any_values(Trial& trial, const Sizes& sizes) {
  return trial.uniform(sizes);
}

TEST(MaxPool, WithAnyWindow) {
  max_pooling.check_random_windows(any_values);
}

TEST(MaxPool, PrefersTheFirstOfEqualValuesAndNeverThePadding) {
  max_pooling.check_random_windows(
      [](Trial& trial, const Sizes& sizes) { return trial.integers(sizes, -2, -1); });
}

TEST(MaxPool, OfMinusInfinityStillPassesTheGradientOn) {
  Trial trial(0);
  const Array input = reference::expand({{}, {-infinity}}, {1, 17, 3, 3});
  max_pooling.check(trial, input, {overlapping, overlapping});
}

TEST(MaxPool, PrefersANanWhereverItStands) {
  Trial trial(0);
  Array input = trial.uniform({2, 19, 2, 2});
  for (int64_t i = 0; i < input.numel(); i += 5) input[i] = not_a_number;
  max_pooling.check(trial, input, {halving, halving});
}

TEST(MaxPool, WithAWindowOfHundredsOfPixels) {
  Trial trial(0);
  constexpr Axis wide{.kernel = 19, .stride = 19};
  max_pooling.check(trial, trial.uniform({2, 17, 20, 40}), {wide, wide});
}

TEST(AvgPool, WithAnyWindow) {
  average_pooling.check_random_windows(any_values);
}

TEST(AvgPool, CountsPaddingAsZeros) {
  const Tensor result = avg_pool2d(upload({{1, 1, 1, 2}, {4, 8}}), {.kernel = 2, .padding = 1});
  EXPECT_TRUE(is_close(result, {{1, 1, 1, 2}, {1, 2}}));
}

TEST(AdaptiveAvgPool, ToSmallerAndLargerSizes) {
  for_each_trial(pool_trials, [](Trial& trial) {
    const Array input = trial.uniform(random_images(trial, 1, 1));
    const Size2d size =
        trial.between(0, 3) == 0 ? 1 : Size2d{trial.between(1, 7), trial.between(1, 7)};
    const Array upstream = trial.uniform({input.sizes[0], input.sizes[1], size.height, size.width});
    trial.check(both_forms([&](const auto& x) { return adaptive_avg_pool2d(x[0], size); }), {input},
                reference::adaptive_avg_pool2d(input, upstream));
  });
}

TEST(Pooling, OfALargeBatch) {
  Trial trial(0);
  const Array input = trial.uniform({37, 20, 12, 13});
  max_pooling.check(trial, input, {overlapping, overlapping});
  average_pooling.check(trial, input, {halving, halving});
}

TEST(Pooling, HalvesByDefaultAndGivesChannelsLast) {
  const Tensor input = upload(Array::zeros({2, 3, 4, 7}));
  for (const Tensor& result :
       {max_pool2d(input), avg_pool2d(input), adaptive_avg_pool2d(input, {2, 3})}) {
    EXPECT_EQ(result.shape(), Shape({2, 3, 2, 3}));
    EXPECT_TRUE(result.is_contiguous(Layout::channels_last));
  }
}

}  // namespace
}  // namespace lockstep::testing
