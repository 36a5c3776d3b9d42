#include <gmock/gmock.h>

#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/ops.h"

#include "cuda/portable/helpers.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

TEST(GpuTensors, RandomNumbersAreTheCpus) {
  Rng on_cpu(7);
  Rng on_gpu(7);
  for (const int64_t count : {1, 6, 1027}) {
    EXPECT_TRUE(is_near(rand({count}, on_gpu, {.device = gpu}), rand({count}, on_cpu), 0));
    EXPECT_TRUE(is_near(randn({count}, on_gpu, {.device = gpu}), randn({count}, on_cpu), 1e-5));
  }
}

TEST(GpuTensors, CrossBetweenDevicesInAnyLayoutAndType) {
  Rng rng;
  const Tensor whole = randn({4, 6, 5}, rng);
  const Tensor with_gaps = whole.slice(1, 1, 6, 2).transpose(0, 2);
  EXPECT_TRUE(is_near(with_gaps.to(gpu), with_gaps, 0));
  EXPECT_TRUE(is_near(whole.to(gpu).slice(1, 1, 6, 2).transpose(0, 2), with_gaps, 0));

  const Device last = Device::cuda(cuda::device_count() - 1);
  Tensor halves = Tensor::zeros({2, 5, 3, 4}, {DType::float16, last});
  halves.copy_from(with_gaps.to(gpu));
  EXPECT_TRUE(is_near(halves.select(0, 1), with_gaps.to(DType::float16), 0));
}

TEST(GpuTensors, DoNotMixWithThoseOfTheCpu) {
  const Tensor here = Tensor::ones({2});
  EXPECT_REFUSED(here + here.to(gpu), "cuda:0");
  EXPECT_REFUSED(here.to(gpu).data<float>(), "cuda:0");
  EXPECT_REFUSED(here.to(Device::cuda(cuda::device_count())), "there is no GPU");
}

TEST(GpuTensors, LongSumsTakeSeveralStagesAndAgree) {
  Rng rng;
  for (const Shape& shape : {Shape{1, 70001, 1}, Shape{2, 9001, 3}}) {
    const Tensor x = rand(shape, rng);
    EXPECT_TRUE(is_near(sum(x.to(gpu), {1}), sum(x, {1}), 1e-6));
    EXPECT_TRUE(is_near(max(x.to(gpu), {1}), max(x, {1}), 0));
    EXPECT_TRUE(is_near(argmax(x.to(gpu), 1), argmax(x, 1), 0));
  }
}

TEST(GpuTensors, MemoryIsReusedAndCanBeGivenBack) {
  const auto allocate = [] { Tensor::empty({200 << 20}, {DType::uint8, gpu}); };
  allocate();
  const MemoryStats warm = memory_stats(gpu);
  allocate();
  EXPECT_EQ(memory_stats(gpu).system_allocations, warm.system_allocations);
  release_cached_memory(gpu);
  EXPECT_LE(memory_stats(gpu).reserved_bytes, warm.reserved_bytes - (200 << 20));
}

TEST(GpuTensors, OutOfMemoryGivesTheSizesAndIsSurvived) {
  EXPECT_THAT(error_from([] { Tensor::empty({int64_t{1} << 40}, {DType::uint8, gpu}); }),
              ::testing::ContainsRegex("out of memory on cuda:0, where [0-9]+ of [0-9]+ MiB are "
                                       "free: cannot allocate 1048576 MiB .* a smaller batch"));
  EXPECT_EQ(sum(Tensor::ones({3}, {.device = gpu})).item(), 3);
}

}  // namespace
}  // namespace lockstep::testing
