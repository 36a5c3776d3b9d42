#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace lockstep::cpu {

/// Helper threads that join in the loops of whoever calls run().
///
/// Unlike an OpenMP team, a loop never waits for a helper that has not turned up, and idle helpers
/// soon sleep. So sharing the cores with the loader, Gloo or other ranks costs only the time that
/// those really use.
class ThreadPool {
 public:
  /// Never destroyed, so that its threads need no stopping at exit.
  static ThreadPool& instance();

  /// Runs each task once, on the caller and on up to `threads` - 1 helpers.
  void run(int64_t count, int threads, const std::function<void(int64_t)>& task);

  /// From 1 on a helper, and 0 on any other thread.
  static int helper_number();

 private:
  struct Loop;

  ThreadPool() = default;
  void start_helpers(int wanted);
  [[noreturn]] void help(int number);

  std::mutex mutex_;
  std::shared_ptr<Loop> latest_;
  std::atomic<int> loops_started_ = 0;
  int helpers_ = 0;
  bool is_refused_ = false;
};

}  // namespace lockstep::cpu
