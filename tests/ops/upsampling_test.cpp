#include <algorithm>

#include "lockstep/autograd/image_ops.h"

#include "ops/harness.h"
#include "ops/image_reference.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

/// Along one axis of a transposed convolution.
struct Spread {
  reference::Axis axis;
  int64_t output_padding;
  int64_t input;
  int64_t output;
};

Spread random_spread(Trial& trial) {
  reference::Axis axis{.kernel = trial.between(1, 4),
                       .stride = trial.between(1, 3),
                       .dilation = trial.one_of({1, 1, 2, 3})};
  const int64_t extra = trial.between(0, std::max(axis.stride, axis.dilation) - 1);
  const int64_t input = trial.between(1, 4);
  const int64_t whole = (input - 1) * axis.stride + axis.span() + extra;
  axis.padding = trial.between(0, std::min<int64_t>((whole - 1) / 2, 3));
  return {axis, extra, input, whole - 2 * axis.padding};
}

void check_transposed(Trial& trial, const Sizes& samples_in_out, int64_t groups, const Spread& y,
                      const Spread& x) {
  const ConvTranspose2dOptions options{.stride = {y.axis.stride, x.axis.stride},
                                       .padding = {y.axis.padding, x.axis.padding},
                                       .output_padding = {y.output_padding, x.output_padding},
                                       .dilation = {y.axis.dilation, x.axis.dilation},
                                       .groups = groups};
  const int64_t samples = samples_in_out[0];
  const int64_t in = samples_in_out[1] * groups;
  const int64_t out = samples_in_out[2] * groups;
  Arrays inputs{trial.uniform({samples, in, y.input, x.input}),
                trial.uniform({in, out / groups, y.axis.kernel, x.axis.kernel})};
  if (trial.coin()) {
    inputs.push_back(trial.uniform({out}));
    // The bias is added to a result that has been rounded.
    if (trial.dtype != DType::float32)
      trial.tolerance = trial.dtype == DType::float16 ? 1e-3 : 8e-3;
  }
  const Array upstream = trial.uniform({samples, out, y.output, x.output});
  trial.check(both_forms([&](const auto& v) {
                return v.size() == 3 ? conv_transpose2d(v[0], v[1], v[2], options)
                                     : conv_transpose2d(v[0], v[1], {}, options);
              }),
              inputs, reference::conv_transpose2d(inputs, {y.axis, x.axis}, upstream));
}

TEST(ConvTranspose2d, WithAnyStridePaddingDilationAndGroups) {
  for_each_trial(48, [](Trial& trial) {
    const Sizes sizes{trial.one_of({0, 1, 1, 2, 2, 3}), trial.between(1, 3), trial.between(1, 3)};
    const int64_t groups = trial.one_of({1, 1, 2});
    const Spread rows = random_spread(trial);
    check_transposed(trial, sizes, groups, rows, random_spread(trial));
  });
}

TEST(ConvTranspose2d, WithEnoughChannelsForWinograd) {
  Trial trial(0);
  trial.tolerance = 3e-5;
  const Spread same{{.kernel = 3, .padding = 1}, 0, 6, 6};
  check_transposed(trial, {1, 8, 9}, 1, same, same);
}

TEST(ConvTranspose2d, StampsTheKernelAndGivesChannelsLast) {
  const Tensor result =
      conv_transpose2d(upload({{1, 1, 1, 2}, {1, 10}}), upload({{1, 2, 1, 3}, {1, 2, 3, 0, 0, 1}}),
                       upload({{2}, {0, 0.5}}), {.stride = 2, .output_padding = {0, 1}});
  EXPECT_TRUE(
      is_close(result, {{1, 2, 1, 6}, {1, 2, 13, 20, 30, 0, 0.5, 0.5, 1.5, 0.5, 10.5, 0.5}}));
  EXPECT_TRUE(result.is_contiguous(Layout::channels_last));
}

TEST(ConvTranspose2d, NamesWhatIsWrong) {
  const Tensor x = upload(Array::zeros({1, 2, 2, 2}));
  const Tensor w = upload(Array::zeros({2, 3, 2, 2}));
  EXPECT_REFUSED(conv_transpose2d(x.squeeze(0), w), "[N, C, H, W]");
  EXPECT_REFUSED(conv_transpose2d(x, w.select(0, 0)), "[in, out / groups, H, W]");
  EXPECT_REFUSED(conv_transpose2d(x, w.transpose(0, 1)), "2 channels but the weight expects 3");
  EXPECT_REFUSED(conv_transpose2d(x, w, upload(Array::zeros({2}))), "bias of shape [3]");
  EXPECT_REFUSED(conv_transpose2d(x, w, {}, {.groups = 3}), "3 groups");
  EXPECT_REFUSED(conv_transpose2d(x, w, {}, {.stride = 0}), "must be positive");
  EXPECT_REFUSED(conv_transpose2d(x, w, {}, {.output_padding = -1}), "negative");
  EXPECT_REFUSED(conv_transpose2d(x, w, {}, {.stride = 2, .output_padding = 2}),
                 "below the stride 2");
  EXPECT_REFUSED(conv_transpose2d(x, w, {}, {.padding = 2}), "no pixels");
}

TEST(UpsampleNearest, ByAnyFactor) {
  for_each_trial(32, [](Trial& trial) {
    const Size2d factor{trial.between(1, 3), trial.between(1, 3)};
    const Sizes sizes{trial.one_of({0, 1, 2, 2}), trial.one_of({1, 2, 5}), trial.between(1, 3),
                      trial.between(1, 3)};
    const Array upstream =
        trial.uniform({sizes[0], sizes[1], sizes[2] * factor.height, sizes[3] * factor.width});
    const Array input = trial.uniform(sizes);
    trial.check(both_forms([&](const auto& x) { return upsample_nearest(x[0], factor); }), {input},
                reference::upsample_nearest(input, upstream));
  });
}

TEST(UpsampleNearest, RepeatsPixelsAndGivesChannelsLast) {
  const Tensor input = upload({{1, 2, 1, 2}, {1, 2, 3, 4}});
  const Tensor result = upsample_nearest(input, {1, 2});
  EXPECT_TRUE(is_close(result, {{1, 2, 1, 4}, {1, 1, 2, 2, 3, 3, 4, 4}}));
  EXPECT_TRUE(result.is_contiguous(Layout::channels_last));
  EXPECT_REFUSED(upsample_nearest(input, {2, 0}), "positive, but is 2 x 0");
  EXPECT_REFUSED(upsample_nearest(input.squeeze(0), 2), "[N, C, H, W]");
}

}  // namespace
}  // namespace lockstep::testing
