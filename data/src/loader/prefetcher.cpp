#include "loader/prefetcher.h"

#include <system_error>
#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::data {

Prefetcher::Prefetcher(int workers) {
  try {
    for (int i = 0; i < workers; ++i) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    internal::fail("Loader: cannot start {} workers: {}", workers, error.what());
  }
}

Prefetcher::~Prefetcher() {
  stop();
}

void Prefetcher::start(int64_t count, MakeBatch make_batch) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.clear();
  }
  results_.clear();
  make_batch_ = std::move(make_batch);
  count_ = count;
  ordered_ = 0;
  order_ahead();
}

std::optional<internal::RawBatch> Prefetcher::next() {
  if (workers_.empty() && ordered_ < count_) return make_batch_(ordered_++)();
  if (results_.empty()) return std::nullopt;

  const Outcome outcome = results_.front().get();
  results_.pop_front();
  order_ahead();
  if (outcome.error) std::rethrow_exception(outcome.error);
  return outcome.finish();
}

void Prefetcher::order_ahead() {
  while (ordered_ < count_ && results_.size() < batches_per_worker * workers_.size()) {
    // The job has its own copy of the function, as it may still be running after the next start().
    Job job([make_batch = make_batch_, number = ordered_++] {
      try {
        return Outcome{.finish = make_batch(number)};
      } catch (...) {
        return Outcome{.error = std::current_exception()};
      }
    });
    results_.push_back(job.get_future());
    {
      const std::lock_guard lock(mutex_);
      jobs_.push_back(std::move(job));
    }
    changed_.notify_one();
  }
}

void Prefetcher::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

void Prefetcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace lockstep::data
