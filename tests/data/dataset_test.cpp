#include "lockstep/data/dataset.h"

#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lockstep/data/picture_file.h"
#include "lockstep/tensor/ops.h"

#include "data/fixtures.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using data::TensorDataset;
using data::TensorDictDataset;
using Named = std::map<std::string, Tensor>;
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

TEST(TensorDataset, HashesItsPixelsChannelsLastAndThenItsLabels) {
  const Tensor pixels = Tensor::from<uint8_t>({1, 2, 3, 4}, {1, 2, 1, 2});
  EXPECT_EQ(TensorDataset(pixels, Tensor::from<uint8_t>({5})).content_fingerprint(),
            "844bff0f0749eeaf35c5e67020b20ae5710219368e220528150394c5bca0cd1f");
}

TEST(Sample, UnpacksIntoAnImageAndALabel) {
  data::Sample sample{two_pictures(), 3, {{"extra", Tensor::arange(2)}}};
  auto& [image, label] = sample;
  label = 4;
  auto [copied_image, copied_label] = sample;
  static_assert(std::is_same_v<decltype(copied_label), int64_t>);
  copied_image = {};
  EXPECT_EQ(copied_label, 4);
  EXPECT_TRUE(image.defined());
}

TEST(TensorDictDataset, GivesARowOfEachTensor) {
  const Tensor tokens = Tensor::arange(6).reshape({3, 2});
  const TensorDictDataset dataset({{"tokens", tokens}, {"target", Tensor::from<float>({5, 6, 7})}});
  EXPECT_EQ(dataset.size(), 3);
  const data::Sample sample = dataset.get(1);
  EXPECT_FALSE(sample.image.defined());
  EXPECT_THAT(sample.tensors.at("tokens").to_vector(), ElementsAre(2, 3));
  EXPECT_TRUE(sample.tensors.at("tokens").shares_storage_with(tokens));
  EXPECT_EQ(sample.tensors.at("target").item(), 6);
  EXPECT_THAT(error_from([&] { dataset.get(3); }), HasSubstr("no sample 3"));
}

TEST(TensorDictDataset, NamesWhatDoesNotFit) {
  const auto error = [](const Named& tensors) {
    return error_from([&] { TensorDictDataset(tensors).size(); });
  };
  EXPECT_THAT(error({}), HasSubstr("no tensors"));
  EXPECT_THAT(error({{"a", Tensor()}}), HasSubstr("'a' is undefined"));
  EXPECT_THAT(error({{"a", Tensor::zeros({})}}), HasSubstr("'a' is a scalar"));
  EXPECT_THAT(error({{"a", Tensor::zeros({2, 3})}, {"b", Tensor::zeros({3})}}),
              HasSubstr("'a' is [2, 3] and 'b' is [3]"));
}

TEST(TensorDictDataset, HashesNamesTypesShapesAndElementsButNotTheLayout) {
  const auto hash = [](const std::string& name, const Tensor& tensor) {
    return TensorDictDataset({{name, tensor}}).content_fingerprint();
  };
  const Tensor zeros = Tensor::zeros({2, 2});
  const std::set<std::string> hashes{hash("a", zeros), hash("b", zeros), hash("a", zeros + 1),
                                     hash("a", zeros.to(DType::int32)), hash("a", zeros.flatten())};
  EXPECT_EQ(hashes.size(), 5);
  const Tensor values = Tensor::arange(8).reshape({1, 2, 2, 2});
  EXPECT_EQ(hash("a", values), hash("a", values.contiguous(Layout::channels_last)));
}

struct Numbers : data::Dataset {
  explicit Numbers(int64_t samples) : count(samples) {}
  int64_t size() const override { return count; }
  data::Sample get(int64_t index) const override {
    read.push_back(index);
    if (index == bad) throw data::BadPicture("unreadable");
    return {Tensor::full({1}, pixel), label, {{"target", Tensor::full({}, target)}}};
  }

  int64_t count;
  int64_t bad = -1;
  int pixel = 0;
  int label = 0;
  int target = 0;
  mutable std::vector<int64_t> read;
};

TEST(Dataset, HashesItsSizeAndEveryPartOfASampleByDefault) {
  Numbers numbers(1000);
  std::set<std::string> hashes{numbers.content_fingerprint(), Numbers(1000).content_fingerprint()};
  EXPECT_EQ(hashes.size(), 1);
  hashes.insert({Numbers(999).content_fingerprint(), Numbers(0).content_fingerprint()});
  for (int* part : {&numbers.pixel, &numbers.label, &numbers.target}) {
    *part = 1;
    hashes.insert(numbers.content_fingerprint());
  }
  EXPECT_EQ(hashes.size(), 6);
}

TEST(Dataset, HashesAtMost256EvenlySpacedSamplesAndPassesOverBadOnes) {
  for (const int64_t count : {256, 512, 25'600}) {
    Numbers numbers(count);
    numbers.bad = 0;
    EXPECT_EQ(numbers.content_fingerprint().size(), 64);
    ASSERT_EQ(numbers.read.size(), 256);
    EXPECT_EQ(numbers.read.back(), count - count / 256);
  }
  const Numbers one_more(257);
  one_more.content_fingerprint();
  EXPECT_EQ(one_more.read.size(), 129);
}

TEST(Dataset, NumbersItsSamplesAndHasNoFilesByDefault) {
  EXPECT_EQ(Numbers(9).sample_name(7), "sample 7");
  EXPECT_EQ(Numbers(9).sample_path(7), "");
}

}  // namespace
}  // namespace lockstep::testing
