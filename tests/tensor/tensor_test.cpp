#include "lockstep/tensor/tensor.h"

#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "lockstep/tensor/ops.h"

namespace lockstep {
namespace {

using Floats = std::vector<float>;

Tensor counting(const Shape& shape) {
  return Tensor::arange(shape.numel()).to(DType::float32).reshape(shape);
}

TEST(Shape, IsAShortListOfSizes) {
  Shape shape{2, 4};
  shape.insert(1, 3);
  shape.push_back(5);
  shape.erase(0);
  EXPECT_EQ(to_string(shape), "[3, 4, 5]");
  EXPECT_EQ(shape.numel(), 60);
  EXPECT_NE(shape, Shape({3, 4}));
  EXPECT_EQ(Shape().numel(), 1);
  EXPECT_EQ(to_string(Shape()), "[]");
}

TEST(Creation, TheDefaultTensorIsUndefinedButAnEmptyOneIsNot) {
  EXPECT_FALSE(Tensor().defined());
  const Tensor empty = Tensor::zeros({3, 0});
  EXPECT_TRUE(empty.defined());
  EXPECT_EQ(empty.nbytes(), 0U);
  EXPECT_EQ(empty.clone().to_vector(), Floats());
}

TEST(Creation, FillsEveryType) {
  using enum DType;
  for (const auto& [dtype, bytes] :
       {std::pair{float32, 4U}, {float16, 2}, {bfloat16, 2}, {int64, 8}, {int32, 4}, {uint8, 1}}) {
    const Tensor sevens = Tensor::full({3}, 7, {.dtype = dtype});
    EXPECT_EQ(sevens.dtype(), dtype);
    EXPECT_EQ(sevens.nbytes(), 3 * bytes);
    EXPECT_EQ(sevens.to_vector(), Floats({7, 7, 7}));
    EXPECT_EQ(Tensor::zeros_like(sevens).to_vector(), Floats({0, 0, 0}));
    EXPECT_EQ(Tensor::ones({}, {.dtype = dtype}).item(), 1);
  }
}

TEST(Creation, FromCopiesItsValues) {
  std::vector<int32_t> values{1, 2, 3, 4, 5, 6};
  const Tensor x = Tensor::from(values, {2, 3});
  values[0] = 9;
  EXPECT_EQ(x.dtype(), DType::int32);
  EXPECT_EQ(x.device(), Device::cpu());
  EXPECT_EQ(x.strides(), Strides({3, 1}));
  EXPECT_EQ(x.size(-1), 3);
  EXPECT_EQ(x.to_vector(), Floats({1, 2, 3, 4, 5, 6}));
}

TEST(Creation, ArangeCountsInInt64) {
  EXPECT_EQ(Tensor::arange(3).dtype(), DType::int64);
  EXPECT_EQ(Tensor::arange(3).to_vector(), Floats({0, 1, 2}));
  EXPECT_EQ(Tensor::arange(0).shape(), Shape({0}));
}

TEST(Layout, ChannelsLastChangesMemoryButNotIndices) {
  const Tensor x = counting({1, 2, 2, 3});
  const Tensor last = x.contiguous(Layout::channels_last);
  EXPECT_EQ(last.strides(), Strides({12, 1, 6, 2}));
  EXPECT_EQ(last.to_vector(), x.to_vector());
  EXPECT_EQ(Floats(last.data<float>(), last.data<float>() + 4), Floats({0, 6, 1, 7}));
  EXPECT_FALSE(last.is_contiguous());
  EXPECT_FALSE(x.is_contiguous(Layout::channels_last));
}

TEST(Layout, DimensionsOfSizeOneDoNotCount) {
  EXPECT_TRUE(counting({2, 1, 3, 4}).is_contiguous(Layout::channels_last));
  EXPECT_TRUE(counting({1, 5}).transpose(0, 1).is_contiguous());
  EXPECT_FALSE(counting({2, 3}).is_contiguous(Layout::channels_last));
}

TEST(Layout, SurvivesCopiesAndArithmetic) {
  const Tensor x = Tensor::zeros({2, 3, 4, 5}, {.layout = Layout::channels_last});
  for (const Tensor& made : {Tensor::empty_like(x), Tensor::zeros_like(x), x.clone(),
                             x.to(DType::float16), relu(x), 2 * x, x + counting({3, 1, 1})}) {
    EXPECT_EQ(made.strides(), Strides({60, 1, 15, 3}));
  }
}

TEST(Layout, DenseMeansNoGapsAndNoRepeats) {
  const Tensor x = counting({2, 3, 4});
  EXPECT_TRUE(x.permute({2, 0, 1}).is_dense());
  EXPECT_TRUE(x.select(0, 1).is_dense());
  EXPECT_FALSE(x.slice(2, 0, 3).is_dense());
  EXPECT_FALSE(x.expand({5, 2, 3, 4}).is_dense());
  EXPECT_FALSE(x.as_strided({2, 2}, {1, 1}).is_dense());
  EXPECT_TRUE(Tensor::empty_like(x.slice(2, 0, 3)).is_dense());
  EXPECT_TRUE(x.expand({5, 2, 3, 4}).clone().is_dense());
}

TEST(Views, ShareStorage) {
  const Tensor x = counting({2, 1, 3});
  for (const Tensor& view : {x.reshape({3, -1}), x.flatten(), x.permute({2, 0, 1}),
                             x.transpose(0, 2), x.slice(2, 1, 3), x.select(0, 1), x.squeeze(1),
                             x.unsqueeze(3), x.expand({2, 4, 3}), x.as_strided({2}, {2}, 1)}) {
    EXPECT_TRUE(view.shares_storage_with(x));
  }
}

TEST(Views, OutliveTheirSource) {
  const Tensor row = counting({2, 3}).select(0, 1);
  const Tensor successor = Tensor::zeros({2, 3});
  EXPECT_EQ(row.to_vector(), Floats({3, 4, 5}));
}

TEST(Views, ReshapeCopiesOnlyWhenItMust) {
  const Tensor x = counting({4, 6});
  EXPECT_TRUE(x.transpose(0, 1).reshape({2, 3, 1, 2, 2}).shares_storage_with(x));
  EXPECT_TRUE(x.slice(1, 0, 6, 2).flatten().shares_storage_with(x));
  EXPECT_FALSE(x.slice(1, 0, 4).flatten().shares_storage_with(x));
  EXPECT_FALSE(x.transpose(0, 1).flatten().shares_storage_with(x));
}

TEST(Views, ReshapeScalarsAndEmptyTensors) {
  EXPECT_EQ(counting({1, 1}).reshape({}).ndim(), 0);
  EXPECT_EQ(counting({}).flatten().shape(), Shape({1}));
  EXPECT_EQ(Tensor::zeros({0, 3}).reshape({-1, 5}).shape(), Shape({0, 5}));
  EXPECT_EQ(Tensor::zeros({0, 3, 4}).flatten(1).shape(), Shape({0, 12}));
}

TEST(Views, SliceClampsAsPythonDoes) {
  const Tensor x = counting({5});
  EXPECT_EQ(x.slice(0, -99, 99, 2).to_vector(), Floats({0, 2, 4}));
  EXPECT_EQ(x.slice(0, -2, 5).to_vector(), Floats({3, 4}));
  EXPECT_EQ(x.slice(0, 1, INT64_MAX, INT64_MAX).to_vector(), Floats({1}));
  EXPECT_EQ(x.slice(0, 4, 2).numel(), 0);
  EXPECT_EQ(x.slice(0, 7, 9).numel(), 0);
}

TEST(Views, AsStridedCountsItsOffsetFromTheView) {
  const Tensor windows = counting({8}).slice(0, 2, 4).as_strided({3, 2}, {1, 2}, 1);
  EXPECT_EQ(windows.to_vector(), Floats({3, 5, 4, 6, 5, 7}));
}

TEST(Views, TakeEightDimensions) {
  const Tensor x = counting({2, 2, 2, 2, 2, 2, 2, 2});
  const Tensor reversed = x.permute({7, 6, 5, 4, 3, 2, 1, 0});
  EXPECT_EQ((x + reversed).flatten().slice(0, 0, 4).to_vector(), Floats({0, 129, 66, 195}));
}

TEST(Copies, AreSkippedWhenNothingWouldChange) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(x.contiguous().shares_storage_with(x));
  EXPECT_TRUE(x.to(DType::float32).shares_storage_with(x));
  EXPECT_TRUE(x.to(Device::cpu()).shares_storage_with(x));
  EXPECT_FALSE(x.clone().shares_storage_with(x));
}

TEST(Copies, AreMadeEvenByOperationsThatChangeNothing) {
  const Tensor x = counting({1, 3});
  for (const Tensor& result : {x + 0, x * 1, pow(x, 1), sum(x, {0}), max(x, {0}), cat({x})}) {
    EXPECT_FALSE(result.shares_storage_with(x));
  }
}

}  // namespace
}  // namespace lockstep
