#include "cpu/parallel.h"

#include <algorithm>

#include "lockstep/tensor/cpu.h"

#include "cpu/thread_pool.h"

namespace lockstep::cpu {

void parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  if (const int team = threads(); count > 1 && team > 1) {
    ThreadPool::instance().run(count, team, task);
  } else {
    for (int64_t index = 0; index < count; ++index) task(index);
  }
}

void parallel_for(const Pieces& pieces, const std::function<void(Range)>& task) {
  parallel_for(pieces.count(), [&](int64_t index) { task(pieces[index]); });
}

void parallel_for_in_reverse(int64_t count, const std::function<void(int64_t)>& task) {
  const int64_t shares = std::min<int64_t>(threads(), count);
  parallel_for(count, [&](int64_t index) {
    const int64_t share = ((index + 1) * shares - 1) / count;
    task(count * share / shares + count * (share + 1) / shares - 1 - index);
  });
}

Pieces balanced_pieces(int64_t total, int64_t largest, int64_t unit) {
  const int64_t pieces = round_up(divide_up(total, largest), threads());
  return {total, round_up(divide_up(total, pieces), unit)};
}

ThreadScratch::ThreadScratch(int64_t floats) : floats_(floats), per_thread_(threads()) {}

ThreadScratch ThreadScratch::zeroed(int64_t floats) {
  ThreadScratch scratch(floats);
  scratch.is_zeroed_ = true;
  return scratch;
}

float* ThreadScratch::get() {
  Tensor& memory = per_thread_.at(ThreadPool::helper_number());
  if (!memory.defined()) {
    memory = Tensor::empty({floats_});
    if (is_zeroed_) std::fill_n(memory.mutable_data<float>(), floats_, 0.0F);
  }
  return memory.mutable_data<float>();
}

void sum_partials(float* out, const Tensor& partials) {
  const int64_t size = partials.size(1);
  const auto* first = partials.data<float>();
  parallel_for(Pieces(size, 4096), [&](Range range) {
    std::copy(first + range.begin, first + range.end, out + range.begin);
    for (int64_t row = 1; row < partials.size(0); ++row) {
      const float* partial = first + row * size;
      for (int64_t i = range.begin; i < range.end; ++i) out[i] += partial[i];
    }
  });
}

}  // namespace lockstep::cpu
