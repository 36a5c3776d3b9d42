#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lockstep/tensor/tensor.h"

#include "cpu/range.h"

namespace lockstep::cpu {

/// Enough simple element operations to be worth waking another thread for.
constexpr int64_t elements_per_task = 32768;

/// Runs task(0), ..., task(count - 1) in any order, on any threads. Tasks do not nest.
///
/// This is why the thread count changes no bits: callers cut their sums by the shapes alone, each
/// task writes its own results, and partial sums are added afterwards in the order of the tasks.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

void parallel_for(const Pieces& pieces, const std::function<void(Range)>& task);

/// The same, but each thread goes through its usual share of the tasks from the end. That is what
/// the last loop left in its core's cache, and the start is then there for the next.
void parallel_for_in_reverse(int64_t count, const std::function<void(int64_t)>& task);

/// Pieces of at most `largest` that the threads can share evenly, in multiples of `unit`. Only for
/// cuts that change no sum.
Pieces balanced_pieces(int64_t total, int64_t largest, int64_t unit);

/// Working memory of `floats` floats for each thread of one parallel_for.
class ThreadScratch {
 public:
  explicit ThreadScratch(int64_t floats);
  /// The same, but each thread's memory starts as zeros.
  static ThreadScratch zeroed(int64_t floats);

  /// The calling task's memory.
  float* get();

 private:
  int64_t floats_;
  bool is_zeroed_ = false;
  std::vector<Tensor> per_thread_;
};

/// Sets `out` to the sum of the rows of `partials`, [count, size], adding from first to last.
void sum_partials(float* out, const Tensor& partials);

}  // namespace lockstep::cpu
