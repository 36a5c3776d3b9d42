#include <cmath>
#include <sstream>

#include <gtest/gtest.h>

#include "lockstep/tensor/tensor.h"

namespace lockstep {
namespace {

TEST(Print, GivesTheElementsThenTheTypeAndShape) {
  EXPECT_EQ(to_string(Tensor::from<uint8_t>({65, 7})), "[65,  7] uint8[2]");
  EXPECT_EQ(to_string(Tensor::full({}, 1.5, {.dtype = DType::bfloat16})), "1.5000 bfloat16[]");
  EXPECT_EQ(to_string(Tensor::from<int64_t>({INT64_MAX})), "[9223372036854775807] int64[1]");
  EXPECT_EQ(to_string(Tensor::zeros({2, 0})), "[] float32[2, 0]");
  EXPECT_EQ(to_string(Tensor()), "undefined");
}

TEST(Print, LinesUpColumnsInIndexOrder) {
  std::ostringstream stream;
  stream << Tensor::arange(12).reshape({2, 3, 2}).transpose(1, 2);
  EXPECT_EQ(stream.str(),
            "[[[ 0,  2,  4],\n"
            "  [ 1,  3,  5]],\n"
            "\n"
            " [[ 6,  8, 10],\n"
            "  [ 7,  9, 11]]] int64[2, 2, 3]");
}

TEST(Print, ChoosesOneNotationByTheLargestFiniteValue) {
  const auto text = [](float a, float b) { return to_string(Tensor::from<float>({a, b})); };
  EXPECT_EQ(text(-INFINITY, 0.25), "[  -inf, 0.2500] float32[2]");
  EXPECT_EQ(text(-NAN, 0), "[   nan, 0.0000] float32[2]");
  EXPECT_EQ(text(1, 2e9), "[1.0000e+00, 2.0000e+09] float32[2]");
  EXPECT_EQ(text(0, 2e-9), "[0.0000e+00, 2.0000e-09] float32[2]");
}

TEST(Print, AbridgesTheLongDimensionsOfALargeTensor) {
  EXPECT_EQ(to_string(Tensor::arange(2000).reshape({2, 1000})),
            "[[   0,    1,    2, ...,  997,  998,  999],\n"
            " [1000, 1001, 1002, ..., 1997, 1998, 1999]] int64[2, 1000]");
  EXPECT_EQ(to_string(Tensor::arange(1000)).find("..."), std::string::npos);
}

TEST(Print, NamesDevices) {
  EXPECT_EQ(to_string(Device::cpu()), "cpu");
  EXPECT_EQ(to_string(Device::cuda(2)), "cuda:2");
}

}  // namespace
}  // namespace lockstep
