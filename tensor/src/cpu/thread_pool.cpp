#include "cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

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
  /// Some neighbouring tasks, of which `next` is the first that nobody has claimed.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  Loop(int64_t tasks, int threads, const std::function<void(int64_t)>& body)
      : task(&body), count(tasks), shares(std::min<int64_t>(threads, tasks)) {
    for (int64_t i = 0; i < std::ssize(shares); ++i) {
      shares[i].next = count * i / std::ssize(shares);
      shares[i].end = count * (i + 1) / std::ssize(shares);
    }
  }

  /// A thread starts with its own share, and then helps with the others. So it mostly gets the same
  /// samples in each operation, and finds them in its core's cache.
  void work(size_t own) {
    int64_t done = 0;
    for (size_t i = 0; i < shares.size(); ++i) {
      Share& share = shares[(own + i) % shares.size()];
      for (int64_t index = share.next++; index < share.end; index = share.next++) {
        attempt(index);
        ++done;
      }
    }
    if (done > 0 && completed.fetch_add(done) + done == count) {
      is_finished = 1;
      is_finished.notify_one();
    }
  }

  void attempt(int64_t index) {
    try {
      (*task)(index);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  }

  const std::function<void(int64_t)>* task;  ///< Valid only while tasks are unfinished.
  int64_t count;
  std::vector<Share> shares;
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
  const auto loop = std::make_shared<Loop>(count, threads, task);
  {
    const std::scoped_lock lock(mutex_);
    latest_ = loop;
    start_helpers(threads - 1);
  }
  ++loops_started_;
  loops_started_.notify_all();

  loop->work(0);
  wait_for_change(loop->is_finished, 0);
  if (loop->failure) std::rethrow_exception(loop->failure);
}

/// If the system has no more threads, those that there are take over the others' shares.
void ThreadPool::start_helpers(int wanted) {
  try {
    for (; helpers_ < wanted && !is_refused_; ++helpers_) {
      std::thread(&ThreadPool::help, this, helpers_ + 1).detach();
    }
  } catch (const std::system_error&) {
    is_refused_ = true;
  }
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
    if (number < std::ssize(loop->shares)) loop->work(number);
    wait_for_change(loops_started_, seen);
  }
}

}  // namespace lockstep::cpu
