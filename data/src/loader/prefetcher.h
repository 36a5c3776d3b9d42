#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "lockstep/data/loader.h"

namespace lockstep::data {

/// Threads that make numbered batches ahead of one consumer, who gets them in order.
class Prefetcher {
 public:
  /// What is left of making a batch once a worker has done its part. The consumer runs it, once.
  using Finish = std::function<internal::RawBatch()>;
  using MakeBatch = std::function<Finish(int64_t)>;

  /// One batch in the making and one ready, so that neither side waits for the other.
  static constexpr int batches_per_worker = 2;

  /// With no workers, next() makes each batch itself.
  explicit Prefetcher(int workers);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  /// Sets out to make batches 0 to count - 1, and drops what is left of the last start().
  void start(int64_t count, MakeBatch make_batch);
  /// Throws whatever making the batch threw. Returns nothing after the last batch.
  std::optional<internal::RawBatch> next();

 private:
  // A future could carry the exception itself, but would share it with the worker through a count
  // that ThreadSanitizer cannot see. This way the consumer is its only owner.
  struct Outcome {
    Finish finish{};
    std::exception_ptr error{};
  };
  using Job = std::packaged_task<Outcome()>;

  void order_ahead();
  void work();
  void stop();

  // Only the consumer touches these.
  MakeBatch make_batch_;
  int64_t count_ = 0;
  int64_t ordered_ = 0;
  std::deque<std::future<Outcome>> results_;
  std::vector<std::thread> workers_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool stopping_ = false;
};

}  // namespace lockstep::data
