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

/// A sum of float32 tensors, whose terms the tasks of a parallel_for write.
class PartialSums {
 public:
  PartialSums(Tensor& total, int64_t terms);

  /// Memory that is laid out like the total.
  float* operator[](int64_t term) const { return first_ + term * size_; }
  /// Writes the total, adding from the first term to the last.
  void add_up() const;

 private:
  int64_t terms_;
  int64_t size_;
  float* total_;
  Tensor memory_;
  float* first_;  ///< A single term is the total itself.
};

}  // namespace lockstep::cpu
