#include "lockstep/data/dataset.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "data/fixtures.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using data::TensorDataset;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor two_pictures() {
  return Tensor::zeros({2, 1, 3, 3}, {.dtype = DType::uint8});
}

TEST(TensorDataset, GivesItsSamples) {
  const Pictures pictures = random_pictures(5, {3, 2, 7}, 4, 1);
  EXPECT_TRUE(holds(pictures.to_dataset(), pictures));
}

TEST(TensorDataset, SharesTheImagesAndWidensTheLabels) {
  const Tensor images = two_pictures();
  const TensorDataset dataset(images, Tensor::from<uint8_t>({1, 0}), {"cat", "dog"});
  EXPECT_TRUE(dataset.get(1).image.shares_storage_with(images));
  EXPECT_EQ(dataset.labels().dtype(), DType::int64);
  EXPECT_EQ(dataset.get(0).label, 1);
  EXPECT_THAT(dataset.class_names(), ElementsAre("cat", "dog"));
}

TEST(TensorDataset, NamesWhatDoesNotFit) {
  const auto error = [](const Tensor& images, const Tensor& labels) {
    return error_from([&] { TensorDataset(images, labels, {"cat", "dog"}); });
  };
  const Tensor labels = Tensor::arange(2);
  EXPECT_THAT(error({}, labels), HasSubstr("undefined"));
  EXPECT_THAT(error(two_pictures().squeeze(1), labels), HasSubstr("not uint8 [2, 3, 3]"));
  EXPECT_THAT(error(two_pictures(), Tensor::arange(3)), HasSubstr("labels [2], not int64 [3]"));
  EXPECT_THAT(error(two_pictures(), Tensor::zeros({2})), HasSubstr("not float32 [2]"));
  EXPECT_THAT(error(two_pictures(), Tensor::from<int64_t>({0, 2})),
              HasSubstr("sample 1 has label 2"));
}

TEST(TensorDataset, RefusesAnIndexOutOfRange) {
  const TensorDataset dataset(two_pictures(), Tensor::arange(2));
  EXPECT_THAT(error_from([&] { dataset.get(2); }), HasSubstr("no sample 2"));
  EXPECT_THAT(error_from([&] { dataset.get(-1); }), HasSubstr("no sample -1"));
}

}  // namespace
}  // namespace lockstep::testing
