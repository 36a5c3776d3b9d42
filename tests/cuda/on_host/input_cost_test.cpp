#include <gtest/gtest.h>

#include "lockstep/data/loader.h"

#include "cuda/portable/helpers.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

data::TensorDataset grey_pictures(int64_t count, int64_t side) {
  return {Tensor::full({count, 3, side, side}, 128, {.dtype = DType::uint8}),
          Tensor::arange(count)};
}

/// The bytes that travel for the first batch of four.
size_t bytes_of_batch(const data::Dataset& dataset, Device device, int rank = 0) {
  const data::DistributedSampler sampler(dataset.size(), {.rank = rank, .world_size = 2});
  data::Loader loader(dataset, sampler, {.batch_size = 4, .workers = 0, .device = device});
  data::Loader::Epoch epoch = loader.epoch(0);
  const internal::RawBatch raw = internal::next_raw(epoch).value_or(internal::RawBatch{});
  size_t bytes = 0;
  for (const Tensor& input : raw.inputs) bytes += input.nbytes();
  return bytes;
}

TEST(InputCost, ABatchArrivesByCopiesAndTakesOneLaunch) {
  const data::TensorDataset pictures = grey_pictures(8, 8);
  const data::DistributedSampler sampler(8);
  for (const bool is_resident : {true, false}) {
    data::Loader loader(pictures, sampler,
                        {.batch_size = 4,
                         .workers = 0,
                         .transform = is_resident ? data::random_crop(8, 2) : data::resize(4),
                         .device = gpu});
    data::Loader::Epoch epoch = loader.epoch(0);
    stand_in::reset_counters();
    const internal::RawBatch raw = internal::next_raw(epoch).value_or(internal::RawBatch{});
    EXPECT_EQ(stand_in::counters().kernel_launches, 0);
    EXPECT_EQ(stand_in::counters().copies, is_resident ? 2 : 3);

    stand_in::reset_counters();
    EXPECT_EQ(raw.finish(raw.inputs).size(), 4);
    EXPECT_EQ(stand_in::counters().kernel_launches, 1);
    EXPECT_EQ(stand_in::counters().copies + stand_in::counters().host_waits, 0);
  }
}

TEST(InputCost, ASetIsUploadedOnceToEachGpuAndFreedWithIt) {
  for (const Device device : {gpu, Device::cuda(1)}) {
    const size_t before = memory_stats(device).used_bytes;
    {
      const data::TensorDataset pictures = grey_pictures(8, 32);
      bytes_of_batch(pictures, Device::cuda(1 - device.index));
      const auto copies_for = [&](int rank) {
        stand_in::reset_counters();
        EXPECT_EQ(bytes_of_batch(pictures, device, rank), 4 * 32);
        return stand_in::counters().copies;
      };
      const int64_t at_first = copies_for(0);
      EXPECT_EQ(copies_for(1), at_first - 1);
      EXPECT_EQ(copies_for(0), at_first - 1);
      EXPECT_EQ(memory_stats(device).used_bytes, before + pictures.images().nbytes());
    }
    EXPECT_EQ(memory_stats(device).used_bytes, before);
  }
}

TEST(InputCost, ASetOverTheLimitTravelsInBatches) {
  // Only the pages that are read take memory.
  constexpr int64_t count = (1 << 20) + 1;
  const data::TensorDataset large(Tensor::empty({count, 1, 32, 32}, {.dtype = DType::uint8}),
                                  Tensor::arange(count));
  EXPECT_EQ(bytes_of_batch(large, gpu), 4 * (1024 + 8));
}

TEST(InputCost, ASetLeavesMostOfTheFreeMemoryToTheModel) {
  const data::TensorDataset pictures = grey_pictures(100, 64);
  const Tensor in_cache = Tensor::zeros({1}, {.device = gpu});
  {
    const stand_in::ScopedSettings scope([](stand_in::Settings& settings) {
      settings.memory_mb = static_cast<int64_t>(memory_stats(gpu).reserved_bytes >> 20) + 3;
    });
    EXPECT_EQ(bytes_of_batch(pictures, gpu), 4 * (3 * 64 * 64 + 8));
  }
  EXPECT_EQ(bytes_of_batch(pictures, gpu), 4 * 32);
}

}  // namespace
}  // namespace lockstep::testing
