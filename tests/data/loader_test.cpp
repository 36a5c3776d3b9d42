#include "lockstep/data/loader.h"

#include <ranges>
#include <type_traits>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lockstep/data/picture_file.h"

#include "data/fixtures.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using data::Batch;
using data::DistributedSampler;
using data::Loader;
using data::TensorDataset;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

static_assert(std::ranges::input_range<Loader::Epoch>);
static_assert(std::is_constructible_v<Loader, TensorDataset&, DistributedSampler&>);
static_assert(!std::is_constructible_v<Loader, TensorDataset, DistributedSampler&>);
static_assert(!std::is_constructible_v<Loader, TensorDataset&, DistributedSampler>);
static_assert(!std::is_constructible_v<Loader, TensorDataset, DistributedSampler>);

/// All of a data set, in order, as one batch.
Batch whole(const data::Dataset& dataset, data::LoaderOptions options = {}) {
  const DistributedSampler sampler(dataset.size(), {.shuffle = false});
  options.batch_size = dataset.size();
  Loader loader(dataset, sampler, options);
  return *loader.epoch(0).begin();
}

TensorDataset unlabelled(const Tensor& images) {
  return {images, Tensor::arange(images.size(0))};
}

TEST(Batch, UnpacksByReferenceOrByValue) {
  Batch batch{.images = Tensor::zeros({2, 3}), .labels = Tensor::arange(2)};
  auto& [images, labels] = batch;
  images = images.transpose(0, 1);
  auto [copied_images, copied_labels] = batch;
  copied_labels = {};
  EXPECT_EQ(copied_images.shape(), (Shape{3, 2}));
  EXPECT_TRUE(labels.defined());
}

TEST(Loader, FollowsTheSamplerInBatches) {
  const Pictures pictures = random_pictures(22, {3, 4, 5}, 10, 1);
  const TensorDataset dataset = pictures.to_dataset();
  const DistributedSampler sampler(22, {.rank = 1, .world_size = 2, .seed = 7});
  Loader loader(dataset, sampler, {.batch_size = 4});
  EXPECT_EQ(loader.batches(), 3);
  EXPECT_EQ(loader.samples(), 11);

  std::vector<int64_t> indices;
  std::vector<int64_t> sizes;
  for (const Batch& batch : loader.epoch(3)) {
    const auto& [images, labels] = batch;
    sizes.push_back(images.size(0));
    EXPECT_EQ(images.shape(), (Shape{labels.numel(), 3, 4, 5}));
    EXPECT_TRUE(images.is_contiguous(Layout::channels_last));
    for (size_t i = 0; i < batch.indices.size(); ++i) {
      EXPECT_EQ(labels.data<int64_t>()[i], pictures.labels[batch.indices[i]]);
      indices.push_back(batch.indices[i]);
    }
  }
  EXPECT_THAT(sizes, ElementsAre(4, 4, 3));
  EXPECT_EQ(indices, sampler.indices(3));
}

TEST(Loader, DropsAShortLastBatchIfAsked) {
  const TensorDataset dataset = random_mnist(11).to_dataset();
  const DistributedSampler sampler(11);
  for (const int64_t batch_size : {1, 4, 11, 12}) {
    Loader loader(dataset, sampler, {.batch_size = batch_size, .drop_last = true});
    int64_t samples = 0;
    for (const auto& [images, labels] : loader.epoch(0)) samples += labels.numel();
    EXPECT_EQ(loader.batches(), 11 / batch_size);
    EXPECT_EQ(loader.samples(), 11 / batch_size * batch_size);
    EXPECT_EQ(samples, loader.samples());
  }
}

TEST(Loader, GivesNothingToARankWithoutSamples) {
  const TensorDataset dataset = random_mnist(2).to_dataset();
  const data::ValidationSampler sampler(2, {.batch_size = 8, .rank = 1, .world_size = 2});
  Loader loader(dataset, sampler, {.batch_size = 8});
  EXPECT_EQ(loader.batches(), 0);
  EXPECT_FALSE(loader.epoch(0).next().has_value());
}

TEST(Loader, NormalizesWithTorchvisionsRounding) {
  const Pictures pictures = random_pictures(6, {3, 9, 7}, 10, 2);
  const data::Normalization normalize{.mean = {0.4914, 0.4822, 0.4465},
                                      .std = {0.2023, 0.1994, 0.201}};
  std::vector<float> expected;
  for (size_t i = 0; i < pictures.pixels.size(); ++i) {
    const size_t channel = i / 63 % 3;
    const float scaled = static_cast<float>(static_cast<uint8_t>(pictures.pixels[i])) / 255;
    expected.push_back((scaled - static_cast<float>(normalize.mean[channel])) /
                       static_cast<float>(normalize.std[channel]));
  }
  for (const Layout layout : {Layout::row_major, Layout::channels_last}) {
    const TensorDataset dataset = unlabelled(pictures.to_dataset().images().contiguous(layout));
    EXPECT_EQ(whole(dataset, {.normalize = normalize}).images.to_vector(), expected);
  }
}

TEST(Loader, ScalesPixelsToOneByDefault) {
  const TensorDataset dataset = unlabelled(Tensor::from<uint8_t>({0, 51, 255}, {1, 3, 1, 1}));
  EXPECT_THAT(whole(dataset).images.to_vector(), ElementsAre(0.0f, 0.2f, 1.0f));
  EXPECT_THAT(whole(dataset, {.normalize = {.mean = {0, 0.2, 0}, .std = {0.5}}}).images.to_vector(),
              ElementsAre(0.0f, 0.0f, 2.0f));
}

TEST(Loader, PassesFloatSamplesOfAnyShapeThrough) {
  Rng rng;
  for (const Shape& shape : {Shape{5}, {5, 3}, {5, 2, 3}, {5, 2, 3, 4}, {5, 2, 1, 3, 2}}) {
    const Tensor values = randn(shape, rng);
    for (const Tensor& images : {values, values.transpose(0, -1)}) {
      const Batch batch = whole(unlabelled(images));
      EXPECT_EQ(batch.images.shape(), images.shape());
      EXPECT_EQ(batch.images.to_vector(), images.to_vector());
    }
  }
}

TEST(Loader, NormalizesFloatSamplesAlongTheirFirstDimension) {
  for (const Shape& shape : {Shape{2, 2, 2}, {2, 2, 1, 2}}) {
    const Tensor images = Tensor::from<float>({1, 3, 10, 14, 5, 7, 18, 22}, shape);
    const Batch batch = whole(unlabelled(images), {.normalize = {.mean = {1, 10}, .std = {2, 4}}});
    EXPECT_THAT(batch.images.to_vector(), ElementsAre(0, 1, 0, 1, 2, 3, 2, 3));
    EXPECT_EQ(images.to_vector()[0], 1);
  }
}

TEST(Loader, AugmentsBySeedEpochAndIndexAlone) {
  const TensorDataset dataset = random_pictures(23, {3, 8, 8}, 10, 3).to_dataset();
  const data::Transform augment =
      data::compose({data::random_crop(8, 2), data::random_horizontal_flip()});
  const auto expected = [&](int64_t epoch, int64_t index) {
    Rng rng = Rng(42).fork(epoch).fork(index);
    std::vector<float> pixels = augment(dataset.get(index).image, rng).to_vector();
    for (float& pixel : pixels) pixel /= 255;
    return pixels;
  };

  for (const int workers : {0, 1, 2, 5}) {
    const DistributedSampler sampler(23, {.rank = workers / 2, .world_size = workers + 1});
    Loader loader(
        dataset, sampler,
        {.batch_size = 2 + workers, .workers = workers, .seed = 42, .transform = augment});
    for (const int64_t epoch : {0, 1, 0}) {
      for (const Batch& batch : loader.epoch(epoch)) {
        for (int64_t i = 0; i < batch.images.size(0); ++i) {
          ASSERT_EQ(batch.images.select(0, i).to_vector(), expected(epoch, batch.indices[i]));
        }
      }
    }
  }
}

TEST(Loader, RefusesBadSettings) {
  const TensorDataset dataset = random_mnist(4).to_dataset();
  const DistributedSampler sampler(4);
  const auto error = [&](const data::LoaderOptions& options) {
    return error_from<InputError>([&] {
      Loader loader(dataset, sampler, options);
      loader.epoch(0).next();
    });
  };
  EXPECT_THAT(error({.batch_size = 0}), HasSubstr("batch size must be at least 1"));
  EXPECT_THAT(error({.workers = -1}), HasSubstr("-1 workers"));
  EXPECT_THAT(error({.normalize = {.std = {0}}}), HasSubstr("std 0"));
  EXPECT_THAT(error({.normalize = {.mean = {0, 0}, .std = {1, 1, 1}}}), HasSubstr("2 means and 3"));
  EXPECT_THAT(error({.normalize = {.mean = {0, 0, 0}}}), HasSubstr("for 3 channels"));
}

TEST(Loader, RefusesASamplerForALargerDataSet) {
  const TensorDataset dataset = random_mnist(4).to_dataset();
  const DistributedSampler sampler(5);
  Loader loader(dataset, sampler);
  EXPECT_THAT(error_from([&] { loader.epoch(0); }), HasSubstr("sample 4 of a data set of 4"));
}

TEST(Loader, NamesSamplesThatCannotBeStacked) {
  const TensorDataset dataset = random_mnist(8).to_dataset();
  const auto error = [&](const data::Transform& transform) {
    return error_from([&] { whole(dataset, {.transform = transform}); });
  };
  EXPECT_THAT(
      error([](const Tensor& image, Rng& rng) { return image.slice(1, rng.below(20), 28); }),
      HasSubstr("but sample 0 of the same batch is uint8 [1, "));
  EXPECT_THAT(error([](const Tensor& image, Rng&) { return image.squeeze(0); }),
              HasSubstr("sample 0 is uint8 [28, 28]"));
  EXPECT_THAT(error([](const Tensor&, Rng&) { return Tensor(); }), HasSubstr("undefined"));
}

/// A sample with a negative label is a bad picture.
struct Listed : data::Dataset {
  explicit Listed(std::vector<data::Sample> all) : samples(std::move(all)) {}
  int64_t size() const override { return std::ssize(samples); }
  data::Sample get(int64_t index) const override {
    if (samples[index].label < 0) throw data::BadPicture("unreadable");
    return samples[index];
  }

  std::vector<data::Sample> samples;
};

TEST(Loader, StacksNamedTensorsOfAnyTypeAndShape) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16, DType::int64,
                            DType::int32, DType::uint8}) {
    for (const Shape& shape : {Shape{5}, {5, 5}, {5, 0, 5}, {5, 2, 3, 5}, {5, 2, 1, 3, 5}}) {
      const Tensor values = Tensor::arange(shape.numel()).to(dtype).reshape(shape);
      const data::TensorDictDataset dataset({{"x", values}, {"y", values.transpose(0, -1)}});
      const Batch batch = whole(
          dataset, {.transform = data::random_horizontal_flip(), .normalize = {.mean = {1, 2, 3}}});
      EXPECT_FALSE(batch.images.defined());
      EXPECT_EQ(batch.size(), 5);
      for (const auto& [name, expected] : dataset.tensors()) {
        EXPECT_EQ(batch.at(name).dtype(), dtype);
        EXPECT_EQ(batch.at(name).shape(), shape);
        EXPECT_EQ(batch.at(name).to_vector(), expected.to_vector());
      }
    }
  }
}

TEST(Loader, GoesThroughAnEpochWithoutImages) {
  const data::TensorDictDataset dataset({{"id", Tensor::arange(7)}});
  const DistributedSampler sampler(7);
  Loader loader(dataset, sampler, {.batch_size = 3});
  std::vector<int64_t> seen;
  for (const Batch& batch : loader.epoch(2)) {
    for (const int64_t id : batch.at("id").to_vector<int64_t>()) seen.push_back(id);
  }
  EXPECT_EQ(seen, sampler.indices(2));
}

TEST(Loader, TransformsAndNormalizesOnlyTheImageAndLeavesOutWholeSamples) {
  const Tensor picture = Tensor::from<uint8_t>({0, 255}, {1, 1, 2});
  const data::Sample good{picture, 1, {{"mask", picture}}};
  const Batch batch =
      whole(Listed({{.label = -1}, good, good}), {.transform = data::random_horizontal_flip(1),
                                                  .normalize = {.std = {0.5}},
                                                  .on_bad_picture = data::OnBadPicture::leave_out});
  EXPECT_EQ(batch.size(), 2);
  EXPECT_THAT(batch.images.to_vector(), ElementsAre(2, 0, 2, 0));
  EXPECT_THAT(batch.at("mask").to_vector(), ElementsAre(0, 255, 0, 255));
}

TEST(Loader, NamesTensorsThatCannotBeStacked) {
  const Tensor two = Tensor::zeros({2});
  const auto error = [&](const data::Sample& second) {
    return error_from([&] { whole(Listed({{.tensors = {{"a", two}}}, second})); });
  };
  EXPECT_THAT(error({.tensors = {{"a", two}, {"b", two}}}),
              HasSubstr("sample 1 has 'a', 'b', but sample 0 of the same batch has 'a'"));
  EXPECT_THAT(error({.tensors = {{"b", two}}}), HasSubstr("sample 1 has 'b', but"));
  EXPECT_THAT(error({.tensors = {{"a", Tensor::zeros({3})}}}),
              HasSubstr("'a' is float32 [3] in sample 1, but float32 [2] in sample 0"));
  EXPECT_THAT(error({.tensors = {{"a", Tensor::arange(2)}}}), HasSubstr("'a' is int64 [2]"));
  EXPECT_THAT(error({.tensors = {{"a", Tensor()}}}), HasSubstr("'a' of sample 1 is undefined"));
  EXPECT_THAT(error({.image = Tensor::zeros({}), .tensors = {{"a", two}}}),
              HasSubstr("sample 0 of the same batch is without an image"));
}

TEST(Batch, CountsItsSamplesAndListsItsNames) {
  const Batch batch{.tensors = {{"a", Tensor::zeros({3, 2})}, {"b", Tensor::zeros({3})}}};
  EXPECT_EQ(batch.size(), 3);
  EXPECT_EQ(Batch{.images = Tensor::zeros({4, 2})}.size(), 4);
  EXPECT_EQ(Batch().size(), 0);
  EXPECT_THAT(error_from([&] { batch.at("c"); }), HasSubstr("no tensor 'c'; it has 'a', 'b'"));
  EXPECT_THAT(error_from([] { Batch().at("c"); }), HasSubstr("it has no named tensors"));
}

TEST(Loader, ResumesAnEpochAtAnyBatch) {
  const TensorDataset dataset(Tensor::zeros({7, 1}), Tensor::arange(7));
  const DistributedSampler sampler(7);
  Loader loader(dataset, sampler, {.batch_size = 3});
  const std::vector<int64_t> order = sampler.indices(4);
  for (const int first_batch : {0, 1, 2, 3}) {
    std::vector<int64_t> seen(order.begin(), order.begin() + std::min(first_batch * 3, 7));
    for (const Batch& batch : loader.epoch(4, first_batch)) {
      seen.insert(seen.end(), batch.indices.begin(), batch.indices.end());
    }
    EXPECT_EQ(seen, order);
  }
  EXPECT_REFUSED(loader.epoch(0, 4), "batch 4 of an epoch of 3");
}

}  // namespace
}  // namespace lockstep::testing
