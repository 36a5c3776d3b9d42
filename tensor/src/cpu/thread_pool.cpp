#include "cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>

namespace lockstep::cpu {
namespace {

/// Long enough to bridge the gap between two operations of a step, as waking takes much longer.
constexpr auto time_before_sleep = std::chrono::microseconds(300);

thread_local int this_helper = 0;

void wait_for_change(const std::atomic<int>& value, int old) {
  const auto bedtime = std::chrono::steady_clock::now() + time_before_sleep;
  while (value == old && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
  value.wait(old);
}

}  // namespace

struct ThreadPool::Loop {
  /// Claims tasks until none is left: many at first, and single ones towards the end.
  void work() {
    for (int64_t first = next; first < count;) {
      const int64_t claimed = std::max<int64_t>(1, (count - first) / (int64_t{4} * threads));
      if (!next.compare_exchange_weak(first, first + claimed)) continue;
      try {
        for (int64_t index = first; index < first + claimed; ++index) (*task)(index);
      } catch (...) {
        if (!has_failed.exchange(true)) failure = std::current_exception();
      }
      if (completed.fetch_add(claimed) + claimed == count) {
        is_finished = 1;
        is_finished.notify_one();
      }
      first = next;
    }
  }

  const std::function<void(int64_t)>* task = nullptr;  ///< Valid only while tasks are unfinished.
  int64_t count = 0;
  int threads = 1;
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> completed = 0;
  std::atomic<int> is_finished = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
};

ThreadPool& ThreadPool::instance() {
  static auto* const pool = new ThreadPool;
  return *pool;
}

void ThreadPool::run(int64_t count, int threads, const std::function<void(int64_t)>& task) {
  const auto loop = std::make_shared<Loop>();
  loop->task = &task;
  loop->count = count;
  loop->threads = threads;
  {
    const std::scoped_lock lock(mutex_);
    for (; helpers_ < threads - 1; ++helpers_) {
      std::thread(&ThreadPool::help, this, helpers_ + 1).detach();
    }
    latest_ = loop;
  }
  ++loops_started_;
  loops_started_.notify_all();

  loop->work();
  wait_for_change(loop->is_finished, 0);
  if (loop->failure) std::rethrow_exception(loop->failure);
}

int ThreadPool::helper_number() {
  return this_helper;
}

void ThreadPool::help(int number) {
  this_helper = number;
  while (true) {
    const int seen = loops_started_;
    std::shared_ptr<Loop> loop;
    {
      const std::scoped_lock lock(mutex_);
      loop = latest_;
    }
    if (number < loop->threads) loop->work();
    wait_for_change(loops_started_, seen);
  }
}

}  // namespace lockstep::cpu
