#include "cpu/parallel.h"

#include <algorithm>
#include <exception>

#include <omp.h>

#include "lockstep/tensor/cpu.h"

namespace lockstep::cpu {

void parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  const int team = threads();
  if (count <= 1 || team == 1 || omp_in_parallel() != 0) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  std::exception_ptr failure;
#pragma omp parallel for num_threads(team) schedule(guided)
  for (int64_t index = 0; index < count; ++index) {
    try {
      task(index);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_for(const Pieces& pieces, const std::function<void(Range)>& task) {
  parallel_for(pieces.count(), [&](int64_t index) { task(pieces[index]); });
}

ThreadScratch::ThreadScratch(int64_t floats)
    : floats_(floats), per_thread_(std::max(threads(), omp_get_num_threads())) {}

float* ThreadScratch::get() {
  Tensor& memory = per_thread_.at(omp_get_thread_num());
  if (!memory.defined()) memory = Tensor::empty({floats_});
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
