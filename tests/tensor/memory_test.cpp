#include <algorithm>
#include <bit>
#include <fstream>
#include <future>
#include <random>
#include <vector>

#include <gtest/gtest.h>
#include <unistd.h>

#include "lockstep/tensor/image_ops.h"
#include "lockstep/tensor/ops.h"

namespace lockstep {
namespace {

constexpr int64_t mebibyte = 1 << 20;

Tensor bytes(int64_t count) {
  return Tensor::empty({count}, {.dtype = DType::uint8});
}

/// Creates and drops tensors of many sizes. Returns whether each kept the value that it was given.
bool churn(unsigned seed) {
  std::mt19937 engine(seed);
  std::vector<Tensor> live(32, bytes(1).fill(0));
  std::vector<uint8_t> marks(live.size());
  for (int step = 0; step < 600; ++step) {
    const size_t slot = engine() % live.size();
    const auto* first = live[slot].data<uint8_t>();
    if (std::count(first, first + live[slot].numel(), marks[slot]) != live[slot].numel())
      return false;
    marks[slot] = static_cast<uint8_t>(step);
    const uint64_t limit = uint64_t{1} << (engine() % 19);
    live[slot] = bytes(static_cast<int64_t>(1 + engine() % limit));
    std::fill_n(live[slot].mutable_data<uint8_t>(), live[slot].numel(), marks[slot]);
  }
  return true;
}

TEST(Memory, IsUsedUntilTheLastViewIsGone) {
  const size_t before = memory_stats().used_bytes;
  Tensor whole = bytes(mebibyte);
  Tensor view = whole.slice(0, 5, 6);
  whole = {};
  const MemoryStats held = memory_stats();
  EXPECT_GE(held.used_bytes, before + mebibyte);
  EXPECT_LT(held.used_bytes, before + 2 * mebibyte);
  EXPECT_GE(held.reserved_bytes, held.used_bytes);
  view = {};
  EXPECT_EQ(memory_stats().used_bytes, before);
  EXPECT_GE(memory_stats().peak_used_bytes, held.used_bytes);
}

TEST(Memory, IsAlignedForTheWidestVectors) {
  std::vector<Tensor> live;
  for (const int64_t count : {1, 3, 65, 1000, 100'001}) {
    EXPECT_EQ(std::bit_cast<uintptr_t>(live.emplace_back(bytes(count)).data<uint8_t>()) % 64, 0U);
  }
}

TEST(Memory, OfLiveTensorsNeverOverlapsEvenAcrossThreads) {
  const size_t before = memory_stats().used_bytes;
  auto other = std::async(std::launch::async, churn, 1);
  EXPECT_TRUE(churn(2));
  EXPECT_TRUE(other.get());
  EXPECT_EQ(memory_stats().used_bytes, before);
}

TEST(Memory, GoesBackToTheSystemOnRequestButLiveTensorsStay) {
  const Tensor kept = Tensor::full({3}, 7);
  release_cached_memory();
  const size_t before = memory_stats().reserved_bytes;
  bytes(256 * mebibyte);
  release_cached_memory();
  EXPECT_EQ(memory_stats().reserved_bytes, before);
  EXPECT_EQ(sum(kept).item(), 21);
}

#ifdef LOCKSTEP_SANITIZED

TEST(Memory, IsNotCachedSoThatSanitizersSeeEachTensor) {
  bytes(100);
  const int64_t before = memory_stats().system_allocations;
  bytes(100);
  EXPECT_EQ(memory_stats().system_allocations, before + 1);
}

#else

TEST(Memory, GivesBackThePagesOfFreeBlocksBetweenLiveOnes) {
  const auto resident_bytes = [] {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * sysconf(_SC_PAGESIZE);
  };
  const Tensor before = Tensor::ones({mebibyte});
  Tensor freed = Tensor::ones({16 * mebibyte});
  const Tensor after = Tensor::ones({mebibyte});
  freed = {};
  const int64_t cached = resident_bytes();
  release_cached_memory();
  EXPECT_LT(resident_bytes(), cached - 48 * mebibyte);
  EXPECT_EQ(sum(before + after).item(), 2 * mebibyte);
}

TEST(Memory, AWarmLoopAsksTheSystemForNothing) {
  const Tensor images = Tensor::ones({16, 16, 24, 24});
  const Tensor weight = Tensor::ones({16, 16, 3, 3});
  const auto step = [&] {
    const Tensor features = relu(conv2d(images, weight, {}, {.padding = 1}));
    const Tensor rows = max_pool2d(conv2d(features, weight, {}, {.stride = 2})).flatten(1);
    softmax(matmul(rows, rows.transpose(0, 1)), 1);
    churn(0);
  };
  for (int warm_up = 0; warm_up < 2; ++warm_up) step();
  const MemoryStats warm = memory_stats();
  for (int repeat = 0; repeat < 4; ++repeat) step();
  EXPECT_GT(warm.system_allocations, 0);
  EXPECT_EQ(memory_stats().system_allocations, warm.system_allocations);
  EXPECT_EQ(memory_stats().reserved_bytes, warm.reserved_bytes);
}

TEST(Memory, RunningOutIsAnErrorThatLeavesTheAllocatorUsable) {
  const size_t before = memory_stats().used_bytes;
  EXPECT_THROW(bytes(int64_t{1} << 55), Error);
  EXPECT_EQ(memory_stats().used_bytes, before);
  EXPECT_TRUE(churn(3));
}

#endif

}  // namespace
}  // namespace lockstep
