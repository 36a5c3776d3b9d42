#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lockstep/data/loader.h"

#include "support/errors.h"

namespace lockstep::testing {
namespace {

using namespace std::chrono_literals;
using data::Batch;
using data::DistributedSampler;
using data::Loader;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t sample_count = 40;

/// Each sample's label is its index. Reading one calls `on_get`.
class Probe : public data::Dataset {
 public:
  explicit Probe(std::function<void(int64_t)> on_get) : on_get_(std::move(on_get)) {}

  int64_t size() const override { return sample_count; }
  data::Sample get(int64_t index) const override {
    on_get_(index);
    return {.image = image_, .label = index};
  }

 private:
  std::function<void(int64_t)> on_get_;
  Tensor image_ = Tensor::zeros({2});
};

void dawdle(int64_t index) {
  std::this_thread::sleep_for(index % 7 * 100us);
}

std::vector<int64_t> labels_of(Loader::Epoch epoch) {
  std::vector<int64_t> all;
  for (const auto& [images, labels] : epoch) {
    for (const int64_t label : labels.to_vector<int64_t>()) all.push_back(label);
  }
  return all;
}

class Workers : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Prefetch, Workers, ::testing::Values(0, 1, 4));

TEST_P(Workers, KeepTheOrderWhoeverFinishesFirst) {
  const Probe dataset(dawdle);
  const DistributedSampler sampler(sample_count);
  Loader loader(dataset, sampler, {.batch_size = 3, .workers = GetParam()});
  for (const int epoch : {0, 1}) EXPECT_EQ(labels_of(loader.epoch(epoch)), sampler.indices(epoch));
}

TEST_P(Workers, LiveAcrossEpochs) {
  std::mutex mutex;
  std::set<int64_t> threads;  // Unlike std::thread::id, these are not reused at once.
  const Probe dataset([&](int64_t) {
    const std::lock_guard lock(mutex);
    threads.insert(syscall(SYS_gettid));
  });
  const DistributedSampler sampler(sample_count);
  Loader loader(dataset, sampler, {.workers = GetParam()});
  for (int epoch = 0; epoch < 10; ++epoch) labels_of(loader.epoch(epoch));
  EXPECT_LE(threads.size(), std::max(GetParam(), 1));
  EXPECT_EQ(threads.contains(syscall(SYS_gettid)), GetParam() == 0);
}

TEST_P(Workers, LoadTwoBatchesAheadEach) {
  std::atomic<int> loaded = 0;
  const Probe dataset([&](int64_t) { ++loaded; });
  const DistributedSampler sampler(sample_count);
  Loader loader(dataset, sampler, {.workers = GetParam()});
  loader.epoch(0).next();

  const int expected = 1 + 2 * GetParam();
  for (int wait = 0; wait < 10'000 && loaded < expected; ++wait) std::this_thread::sleep_for(1ms);
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(loaded, expected);
}

TEST_P(Workers, AbandonAnEpochForAnother) {
  const Probe dataset(dawdle);
  const DistributedSampler sampler(sample_count);
  Loader loader(dataset, sampler, {.batch_size = 4, .workers = GetParam()});
  for (int taken = 0; taken < 5; ++taken) {
    Loader::Epoch abandoned = loader.epoch(100);
    for (int i = 0; i < taken; ++i) abandoned.next();
    EXPECT_EQ(labels_of(loader.epoch(taken)), sampler.indices(taken));
    EXPECT_THAT(error_from([&] { abandoned.next(); }), HasSubstr("abandoned"));
  }
}

TEST_P(Workers, EndWithTheLoaderInMidEpoch) {
  std::atomic<int> reading = 0;
  const Probe dataset([&](int64_t index) {
    ++reading;
    dawdle(index);
    --reading;
  });
  const DistributedSampler sampler(sample_count);
  for (int round = 0; round < 20; ++round) {
    {
      Loader loader(dataset, sampler, {.batch_size = 2, .workers = GetParam()});
      loader.epoch(round).next();
    }
    EXPECT_EQ(reading, 0);
  }
}

TEST_P(Workers, CarryOnWhenTheLoaderIsMoved) {
  const Probe dataset(dawdle);
  const DistributedSampler sampler(sample_count);
  Loader first(dataset, sampler, {.batch_size = 4, .workers = GetParam()});
  const Loader::Epoch epoch = first.epoch(0);
  const Loader second = std::move(first);
  EXPECT_EQ(labels_of(epoch), sampler.indices(0));
}

TEST_P(Workers, ThrowTheSameExceptionAtItsBatch) {
  const Probe dataset([](int64_t index) {
    if (index == 5) throw std::domain_error("sample 5 is bad");
  });
  const DistributedSampler sampler(sample_count, {.shuffle = false});
  Loader loader(dataset, sampler, {.batch_size = 2, .workers = GetParam()});

  Loader::Epoch epoch = loader.epoch(0);
  std::vector<int64_t> seen;
  const auto consume = [&] {
    for (const Batch& batch : epoch) seen.push_back(batch.indices[0]);
  };
  EXPECT_EQ(error_from<std::domain_error>(consume), "sample 5 is bad");
  EXPECT_THAT(seen, ElementsAre(0, 2));
  EXPECT_THAT(epoch.begin()->indices, ElementsAre(6, 7));
}

}  // namespace
}  // namespace lockstep::testing
