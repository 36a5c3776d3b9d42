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

PartialSums::PartialSums(Tensor& total, int64_t terms)
    : terms_(terms),
      size_(total.numel()),
      total_(total.mutable_data<float>()),
      memory_(terms > 1 ? Tensor::empty({terms, size_}) : total),
      first_(memory_.mutable_data<float>()) {}

void PartialSums::add_up() const {
  if (terms_ == 1) return;
  parallel_for(Pieces(size_, 4096), [&](Range range) {
    float* const total = total_;
    std::copy(first_ + range.begin, first_ + range.end, total + range.begin);
    for (int64_t term = 1; term < terms_; ++term) {
      const float* partial = (*this)[term];
      for (int64_t i = range.begin; i < range.end; ++i) total[i] += partial[i];
    }
  });
}

}  // namespace lockstep::cpu
