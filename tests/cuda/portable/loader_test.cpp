#include "lockstep/data/loader.h"

#include <cstring>

#include <gmock/gmock.h>

#include "lockstep/data/picture_file.h"
#include "lockstep/tensor/ops.h"

#include "cuda/portable/helpers.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using data::center_crop;
using data::compose;
using data::random_crop;
using data::random_horizontal_flip;

Tensor random_bytes(const Shape& shape, Layout layout = Layout::row_major) {
  Rng rng(shape.numel());
  return (rand(shape, rng) * 256).to(DType::uint8).contiguous(layout);
}

/// The batches of an epoch, and how many of them were cut from a copy on the GPU.
struct LoadedEpoch {
  std::vector<data::Batch> batches{};
  size_t resident = 0;
};

LoadedEpoch load_epoch(const data::Dataset& dataset, const data::LoaderOptions& options,
                       int64_t number = 0, int64_t first_batch = 0) {
  const data::DistributedSampler sampler(dataset.size());
  data::Loader loader(dataset, sampler, options);
  data::Loader::Epoch epoch = loader.epoch(number, first_batch);
  LoadedEpoch loaded;
  while (const auto raw = internal::next_raw(epoch)) {
    loaded.batches.push_back(raw->finish(raw->inputs));
    if (raw->inputs.size() == 1) ++loaded.resident;
  }
  return loaded;
}

void expect_same_batch(const data::Batch& batch, const data::Batch& expected) {
  EXPECT_EQ(batch.images.device(), gpu);
  EXPECT_EQ(batch.labels.device(), gpu);
  EXPECT_EQ(batch.labels.dtype(), DType::int64);
  EXPECT_EQ(batch.labels.to_vector<int64_t>(), expected.labels.to_vector<int64_t>());
  EXPECT_EQ(batch.indices, expected.indices);
  EXPECT_EQ(batch.skipped.size(), expected.skipped.size());
  EXPECT_EQ(batch.tensors.size(), expected.tensors.size());
  ASSERT_EQ(batch.images.shape(), expected.images.shape());
  ASSERT_EQ(batch.images.dtype(), DType::float32);
  EXPECT_EQ(batch.images.strides(), expected.images.strides());
  EXPECT_EQ(std::memcmp(batch.images.to_vector().data(), expected.images.to_vector().data(),
                        expected.images.nbytes()),
            0);
}

/// Expects the CPU's batches, and returns the share of them that came from a copy on the GPU.
double resident_share(const data::Dataset& dataset, data::LoaderOptions options, int64_t number = 0,
                      int64_t first_batch = 0) {
  const LoadedEpoch expected = load_epoch(dataset, options, number, first_batch);
  options.device = gpu;
  const LoadedEpoch loaded = load_epoch(dataset, options, number, first_batch);
  EXPECT_EQ(loaded.batches.size(), expected.batches.size());
  for (size_t i = 0; i < loaded.batches.size(); ++i)
    expect_same_batch(loaded.batches[i], expected.batches.at(i));
  return static_cast<double>(loaded.resident) / static_cast<double>(loaded.batches.size());
}

data::Transform opaque(const data::Transform& transform) {
  return [transform](const Tensor& picture, Rng& rng) { return transform(picture, rng); };
}

TEST(GpuInput, HasTheCpusBitsInEachStreamOrderAndOnResuming) {
  const data::TensorDataset pictures(random_bytes({11, 3, 5, 7}), Tensor::arange(11) * 3);
  const data::Transform usual = compose({random_crop({5, 7}, 2), random_horizontal_flip()});
  in_each_stream_order([&] {
    for (const int workers : {0, 2}) {
      data::LoaderOptions options{.batch_size = 2,
                                  .workers = workers,
                                  .seed = 5,
                                  .transform = usual,
                                  .normalize = {{0.4914, 0.4822, 0.4465}, {0.2023, 0.1994, 0.2}}};
      EXPECT_EQ(resident_share(pictures, options), 1);
      EXPECT_EQ(resident_share(pictures, options, 3, 4), 1);
      options.transform = opaque(usual);
      EXPECT_EQ(resident_share(pictures, options), 0);
    }
  });
}

TEST(GpuInput, FollowsAnyChainOfCropsAndFlips) {
  const data::TensorDataset pictures(random_bytes({9, 2, 4, 5}), Tensor::arange(9));
  Rng rng;
  for (uint64_t chain = 0; chain < 80; ++chain) {
    std::vector<data::Transform> steps;
    while (steps.size() < chain % 6) {
      const Size2d size(1 + rng.below(7), 1 + rng.below(7));
      const std::array choices = {random_crop(size, {3 + rng.below(2), 3}), center_crop(size),
                                  random_horizontal_flip(0.7),
                                  compose({random_horizontal_flip(1), center_crop(size)})};
      steps.push_back(choices.at(rng.below(std::ssize(choices))));
    }
    SCOPED_TRACE(chain);
    EXPECT_EQ(resident_share(pictures, {.batch_size = 9,
                                        .workers = 0,
                                        .seed = chain,
                                        .transform = compose(steps),
                                        .normalize = {{0.3}, {0.7}}}),
              1);
  }
}

TEST(GpuInput, TakesPicturesInAnyLayout) {
  const Tensor wide = random_bytes({10, 4, 6, 7}, Layout::channels_last);
  const std::vector<Tensor> layouts = {random_bytes({5, 1, 3, 3}),
                                       random_bytes({1, 5, 1, 1}),
                                       random_bytes({3, 1, 17, 19}, Layout::channels_last),
                                       random_bytes({5, 1, 3, 4}).expand({5, 3, 3, 4}),
                                       wide,
                                       wide.slice(0, 1, 10, 2).slice(1, 0, 3).slice(3, 1, 6),
                                       wide.transpose(2, 3)};
  for (const Tensor& images : layouts) {
    SCOPED_TRACE(to_string(images.shape()));
    const data::TensorDataset pictures(images, Tensor::arange(images.size(0)));
    EXPECT_EQ(resident_share(pictures, {.batch_size = 4}), 1);
    const auto transform = compose({random_horizontal_flip(), random_crop(3, 1)});
    EXPECT_EQ(resident_share(pictures, {.batch_size = 4, .transform = transform}), 1);
  }
}

TEST(GpuInput, SendsAllOtherSamplesWithEachBatch) {
  const auto share_of = [](const Tensor& images, const data::Transform& transform = {}) {
    const data::TensorDataset set(images, Tensor::arange(5));
    return resident_share(
        set, {.batch_size = 2, .transform = transform, .normalize = {{0.1, 0.2, 0.3}, {0.7}}});
  };
  Rng rng;
  EXPECT_EQ(share_of(random_bytes({5, 3, 4, 4}), compose({data::resize(3), center_crop(2)})), 0);
  EXPECT_EQ(share_of(random_bytes({3, 4, 4, 5}).permute({3, 0, 1, 2})), 0);
  for (const Shape& shape : {Shape{5, 3}, Shape{5, 3, 7}, Shape{5, 3, 2, 3}, Shape{5, 3, 2, 1, 2}})
    EXPECT_EQ(share_of(randn(shape, rng)), 0);
}

TEST(GpuInput, HeedsAGetOfTheUsersOwn) {
  using Change = std::function<void(data::Sample&)>;
  struct Changed : data::TensorDataset {
    explicit Changed(Change how)
        : TensorDataset(random_bytes({6, 1, 4, 4}), Tensor::arange(6)), change(std::move(how)) {}
    data::Sample get(int64_t index) const override {
      data::Sample sample = TensorDataset::get(5 - index);
      change(sample);
      return sample;
    }
    Change change;
  };
  const auto share_of = [](const Change& change) {
    return resident_share(Changed(change), {.batch_size = 3,
                                            .transform = random_horizontal_flip(),
                                            .on_bad_picture = data::OnBadPicture::replace});
  };
  EXPECT_EQ(share_of([](data::Sample& sample) { sample.label += int64_t{1} << 40; }), 1);
  EXPECT_EQ(share_of([](data::Sample& sample) { sample.image = sample.image.clone().fill(7); }), 0);
  EXPECT_EQ(share_of([](data::Sample& sample) { sample.image = sample.image.transpose(1, 2); }), 0);
  EXPECT_EQ(share_of([](data::Sample& sample) { sample.tensors["more"] = sample.image; }), 0);

  const int64_t last = 5 - data::DistributedSampler(6).indices(0).back();
  EXPECT_EQ(share_of([&](data::Sample& sample) {
              if (sample.label == last) throw data::BadPicture("it is torn");
            }),
            0.5);
}

TEST(GpuInput, SeesWritesToThePictures) {
  Tensor images = random_bytes({6, 1, 4, 4});
  auto* pixels = images.mutable_data<uint8_t>();
  const data::TensorDataset pictures(images, Tensor::arange(6));
  EXPECT_EQ(resident_share(pictures, {.batch_size = 3}), 1);
  images.select(0, 2).fill(9);
  EXPECT_EQ(resident_share(pictures, {.batch_size = 3}), 1);
  ++pixels[images.numel() - 1];
  EXPECT_EQ(resident_share(pictures, {.batch_size = 3}), 0.5);
  EXPECT_EQ(resident_share(pictures, {.batch_size = 3}), 1);
}

TEST(GpuInput, RefusesWhatTheCpuRefuses) {
  const data::TensorDataset pictures(random_bytes({2, 3, 4, 4}), Tensor::arange(2));
  EXPECT_REFUSED(load_epoch(pictures, {.transform = random_crop(7, 1), .device = gpu}),
                 "random_crop: cannot cut 7 x 7 from a picture [3, 4, 4] with padding 1 x 1");
  EXPECT_REFUSED(load_epoch(pictures, {.normalize = {{0, 0}, {1}}, .device = gpu}),
                 "normalize is for 2 channels, but the batch [1, 3, 4, 4] has 3");
}

TEST(GpuInput, ARecipeSaysWhetherAnotherLoadersKernelsWillDo) {
  Rng rng;
  const Tensor labels = Tensor::arange(4);
  const data::TensorDataset pictures(random_bytes({4, 1, 4, 4}), labels);
  const data::TensorDataset others(random_bytes({4, 1, 4, 4}).fill(1), labels);
  const data::TensorDataset reals(randn({4, 3}, rng), labels);
  const data::DistributedSampler sampler(4);
  const auto recipe_of = [&](const data::Dataset& set, const data::LoaderOptions& options) {
    data::Loader loader(set, sampler, options);
    data::Loader::Epoch epoch = loader.epoch(0);
    return internal::next_raw(epoch).value_or(internal::RawBatch{}).recipe;
  };
  for (const data::TensorDataset* set : {&pictures, &reals}) {
    const data::LoaderOptions options{.batch_size = 2, .normalize = {{0.5}, {2}}, .device = gpu};
    data::Loader loader(*set, sampler, options);
    data::Loader other_loader(*set, sampler, options);
    data::Loader::Epoch epoch = loader.epoch(0);
    data::Loader::Epoch later = other_loader.epoch(1);
    const auto first = internal::next_raw(epoch).value_or(internal::RawBatch{});
    const auto second = internal::next_raw(later).value_or(internal::RawBatch{});
    EXPECT_EQ(first.recipe, second.recipe);
    const data::Batch batch = first.finish(second.inputs);
    const data::Batch expected = second.finish(second.inputs);
    EXPECT_TRUE(is_near(batch.images, expected.images, 0));
    EXPECT_EQ(batch.labels.to_vector(), expected.labels.to_vector());
    EXPECT_NE(recipe_of(*set, {.batch_size = 2, .device = gpu}), first.recipe);
  }
  const std::string plain = recipe_of(pictures, {.device = gpu});
  EXPECT_NE(recipe_of(others, {.device = gpu}), plain);
  EXPECT_NE(recipe_of(pictures, {.transform = center_crop(3), .device = gpu}), plain);
}

}  // namespace
}  // namespace lockstep::testing
