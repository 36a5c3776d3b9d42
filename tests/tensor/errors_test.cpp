#include "support/errors.h"

#include <gtest/gtest.h>

#include "lockstep/tensor/image_ops.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

namespace lockstep {
namespace {

Tensor floats(const Shape& shape) {
  return Tensor::zeros(shape);
}

Tensor integers(const Shape& shape) {
  return Tensor::zeros(shape, {.dtype = DType::int64});
}

TEST(Errors, OfCreation) {
  EXPECT_REFUSED(floats({2, -3}), "[2, -3]");
  EXPECT_REFUSED(floats({1LL << 40, 1LL << 40}), "1099511627776");
  EXPECT_REFUSED(Tensor::arange(-1), "-1");
  EXPECT_REFUSED(Tensor::from<float>({1, 2, 3}, {2, 2}), "3", "[2, 2]");
  EXPECT_REFUSED(Tensor::empty({2, 3}, {.layout = Layout::channels_last}), "channels",
                 "4 dimensions");
  EXPECT_REFUSED(Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}), "8");
  EXPECT_REFUSED(Tensor::empty({1}, {.device = Device::cuda(99)}), "cuda:99");
}

TEST(Errors, OfUndefinedTensors) {
  const Tensor none;
  EXPECT_REFUSED(none + floats({2}), "undefined");
  EXPECT_REFUSED(exp(none), "undefined");
  EXPECT_REFUSED(sum(none), "undefined");
  EXPECT_REFUSED(none.item(), "undefined");
  EXPECT_REFUSED(none.clone(), "undefined");
  EXPECT_REFUSED(Tensor().fill(1), "undefined");
  EXPECT_REFUSED(floats({2}).copy_from(none), "undefined");
  EXPECT_THROW(conv2d(floats({1, 1, 1, 1}), none), Error);
  EXPECT_THROW(matmul(none, none), Error);
}

TEST(Errors, OfViews) {
  const Tensor x = floats({2, 3});
  EXPECT_REFUSED(x.size(5), "size", "dimension 5", "2 dimensions");
  EXPECT_REFUSED(x.reshape({4, 2}), "reshape", "[2, 3]", "[4, 2]");
  EXPECT_REFUSED(x.reshape({4, -1}), "reshape", "[2, 3]", "[4, -1]");
  EXPECT_REFUSED(x.reshape({-1, -1}), "reshape", "[-1, -1]");
  EXPECT_REFUSED(x.reshape({-2, -3}), "reshape", "[-2, -3]");
  EXPECT_REFUSED(floats({0}).reshape({0, -1}), "reshape", "[0, -1]");
  EXPECT_REFUSED(x.flatten(2), "flatten", "dimension 2");
  EXPECT_REFUSED(x.permute({0}), "permute", "[0]", "[2, 3]");
  EXPECT_REFUSED(x.permute({1, -1}), "permute", "[1, -1]");
  EXPECT_REFUSED(x.transpose(0, -3), "transpose", "dimension -3");
  EXPECT_REFUSED(x.slice(0, 0, 2, 0), "slice", "step");
  EXPECT_REFUSED(x.select(1, 3), "select", "[2, 3]");
  EXPECT_REFUSED(x.select(1, -4), "select", "-4");
  EXPECT_REFUSED(x.squeeze(0), "squeeze", "[2, 3]");
  EXPECT_REFUSED(x.unsqueeze(3), "unsqueeze", "3");
  EXPECT_REFUSED(x.expand({4, 3}), "expand", "[2, 3]", "[4, 3]");
  EXPECT_REFUSED(x.expand({3}), "expand", "[2, 3]", "[3]");
  EXPECT_REFUSED(floats({1}).expand({-5}), "[-5]");
}

TEST(Errors, OfViewsThatLeaveTheStorage) {
  const Tensor x = floats({6});
  EXPECT_REFUSED(x.as_strided({7}, {1}), "as_strided", "[7]");
  EXPECT_REFUSED(x.as_strided({3}, {2}, 2), "as_strided", "[3]");
  EXPECT_REFUSED(x.as_strided({2}, {-1}), "as_strided");
  EXPECT_REFUSED(x.as_strided({2}, {1}, -1), "as_strided");
  EXPECT_REFUSED(x.as_strided({2, 3}, {1}), "as_strided", "[2, 3]");
  EXPECT_REFUSED(x.as_strided({5}, {1LL << 62}), "as_strided");
}

TEST(Errors, OfReads) {
  EXPECT_REFUSED(floats({2, 3}).item(), "item", "[2, 3]");
  EXPECT_REFUSED(floats({0}).item(), "item", "[0]");
  EXPECT_REFUSED(floats({2}).data<int64_t>(), "float32", "int64");
}

TEST(Errors, OfWritesChangeNothing) {
  Tensor x = floats({1, 3});
  EXPECT_REFUSED(x.copy_from(Tensor::ones({2})), "copy", "[1, 3]", "[2]");
  EXPECT_REFUSED(x += Tensor::ones({2, 3}), "[1, 3]", "[2, 3]");
  EXPECT_REFUSED(x.expand({2, 3}).fill(1), "fill", "broadcast");
  EXPECT_REFUSED(x.expand({2, 3}) += 1, "+=", "broadcast");
  EXPECT_EQ(x.to_vector(), std::vector<float>({0, 0, 0}));

  EXPECT_REFUSED(integers({2}) += 0.5, "int64");
  EXPECT_REFUSED(integers({2}) *= floats({2}), "int64");
  EXPECT_REFUSED(integers({2}) /= 2, "int64");
}

TEST(Errors, OfArithmetic) {
  const Tensor x = floats({2, 3});
  EXPECT_REFUSED(x + floats({2}), "add", "[2, 3]", "[2]");
  EXPECT_REFUSED(maximum(x, floats({0})), "maximum", "[2, 3]", "[0]");
  EXPECT_REFUSED(less(x, floats({4, 3})), "less", "[2, 3]", "[4, 3]");
  EXPECT_REFUSED(where(x, x, x), "where", "uint8", "float32");
  EXPECT_REFUSED(where(less(x, 0), x, floats({4})), "where", "[2, 3]", "[4]");
}

TEST(Errors, OfReductions) {
  const Tensor x = floats({2, 3});
  EXPECT_REFUSED(sum(x, {2}), "sum", "dimension 2");
  EXPECT_REFUSED(mean(x, {1, -1}), "mean", "[1, -1]");
  EXPECT_REFUSED(max(floats({2, 0})), "max", "[2, 0]");
  EXPECT_REFUSED(argmax(x, -3), "argmax", "dimension -3");
  EXPECT_REFUSED(softmax(integers({2}), 0), "softmax", "int64");
  EXPECT_REFUSED(softmax(x, 2), "softmax", "dimension 2");
  EXPECT_REFUSED(log_softmax(x, 2), "log_softmax", "dimension 2");
}

TEST(Errors, OfMatmulAndCat) {
  const Tensor x = floats({2, 3});
  EXPECT_REFUSED(matmul(x, floats({4, 5})), "matmul", "[2, 3]", "[4, 5]");
  EXPECT_REFUSED(matmul(x, floats({})), "matmul", "[]");
  EXPECT_REFUSED(matmul(floats({2, 1, 1}), floats({3, 1, 1})), "matmul", "[2", "[3");
  EXPECT_REFUSED(matmul(integers({2}), integers({2})), "matmul", "int64");
  EXPECT_REFUSED(cat(std::vector<Tensor>()), "cat");
  EXPECT_REFUSED(cat({x, floats({2, 4})}), "cat", "[2, 3]", "[2, 4]");
  EXPECT_REFUSED(cat({x, floats({3})}), "cat", "[2, 3]", "[3]");
  EXPECT_REFUSED(cat({x, integers({2, 3})}), "cat", "float32", "int64");
  EXPECT_REFUSED(cat({x, x}, 2), "cat", "dimension 2");
}

TEST(Errors, OfConvolution) {
  EXPECT_REFUSED(conv2d(floats({8, 4, 32, 32}), floats({64, 3, 3, 3})),
                 "conv2d: input has 4 channels but the weight expects 3 (input [8, 4, 32, 32], "
                 "weight [64, 3, 3, 3])");
  const Tensor x = floats({1, 4, 5, 5});
  const Tensor weight = floats({3, 4, 3, 3});
  EXPECT_REFUSED(conv2d(floats({4, 5, 5}), weight), "conv2d", "[4, 5, 5]");
  EXPECT_REFUSED(conv2d(x, floats({3, 4})), "conv2d", "[3, 4]");
  EXPECT_REFUSED(conv2d(integers({1, 4, 5, 5}), weight), "conv2d", "int64");
  EXPECT_REFUSED(conv2d(x, weight, floats({4})), "conv2d", "bias", "[4]");
  EXPECT_REFUSED(conv2d(x, weight, {}, {.stride = {1, 0}}), "conv2d", "stride");
  EXPECT_REFUSED(conv2d(x, weight, {}, {.padding = -1}), "conv2d", "padding");
  EXPECT_REFUSED(conv2d(x, weight, {}, {.dilation = 0}), "conv2d", "dilation");
  EXPECT_REFUSED(conv2d(x, weight, {}, {.groups = 0}), "conv2d", "groups");
  EXPECT_REFUSED(conv2d(x, floats({3, 2, 3, 3}), {}, {.groups = 2}), "conv2d", "groups");
  EXPECT_REFUSED(conv2d(x, weight, {}, {.stride = 3, .dilation = 3}), "conv2d", "[1, 4, 5, 5]");
}

TEST(Errors, OfPooling) {
  const Tensor x = floats({1, 4, 5, 5});
  EXPECT_REFUSED(max_pool2d(floats({5, 5})), "max_pool2d", "[5, 5]");
  EXPECT_REFUSED(max_pool2d(x, {.kernel = 6}), "max_pool2d", "[1, 4, 5, 5]");
  EXPECT_REFUSED(max_pool2d(x, {.kernel = 0}), "max_pool2d", "kernel");
  EXPECT_REFUSED(avg_pool2d(x, {.stride = 0}), "avg_pool2d", "stride");
  EXPECT_REFUSED(avg_pool2d(x, {.kernel = 3, .padding = 2}), "avg_pool2d", "padding");
  EXPECT_REFUSED(adaptive_avg_pool2d(x, {1, -1}), "adaptive_avg_pool2d", "-1");
  EXPECT_REFUSED(adaptive_avg_pool2d(floats({1, 1, 0, 5}), 1), "adaptive_avg_pool2d",
                 "[1, 1, 0, 5]");
}

TEST(Errors, OfBatchNorm) {
  const Tensor x = floats({2, 4, 5, 5});
  const Tensor four = floats({4});
  EXPECT_REFUSED(channel_moments(four), "channel_moments", "[4]");
  EXPECT_REFUSED(batch_norm(x, {four, four}, floats({3}), four), "batch_norm", "weight", "[3]");
  EXPECT_REFUSED(batch_norm(x, {four, four}, four, floats({3})), "batch_norm", "bias", "[3]");
  EXPECT_REFUSED(batch_norm(x, {four, floats({3})}, four, four), "batch_norm", "variance", "[3]");
  EXPECT_REFUSED(batch_norm(x, {}, four, four), "batch_norm", "mean");
}

TEST(Errors, OfRandomNumbers) {
  Rng rng;
  EXPECT_REFUSED(rng.below(0), "below", "0");
  EXPECT_REFUSED(rand({2}, rng, {.dtype = DType::int32}), "rand", "int32");
  EXPECT_REFUSED(randn({2}, rng, {.dtype = DType::uint8}), "randn", "uint8");
}

}  // namespace
}  // namespace lockstep
