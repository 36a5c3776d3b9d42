#include "lockstep/internal/cuda/tree_reduce.h"

#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/launch.cuh"

namespace lockstep::cuda {
namespace {

template <typename Value>
__device__ Value combined(Combine combine, Value a, Value b) {
  if (combine == Combine::add) return static_cast<Value>(static_cast<Wrapping<Value>>(a) + b);
  return combine == Combine::max ? larger(a, b) : smaller(a, b);
}

/// Each partial result is rounded to the element's type, so the bits are those of the CPU's tree.
template <typename Value>
__global__ void reduce_terms(RankTerms terms, Combine combine, int divisor) {
  const int64_t element = thread_number();
  if (element >= terms.count) return;
  const auto array_of = [&](int rank) {
    return AnyArray(rank == terms.own_rank ? terms.own : terms.others, terms.dtype);
  };
  const auto index_of = [&](int rank) {
    const int row = rank < terms.own_rank ? rank : rank - 1;
    return rank == terms.own_rank ? element : row * terms.count + element;
  };
  const auto read = [&](int rank) { return array_of(rank).template read<Value>(index_of(rank)); };

  for (int distance = 1; distance < terms.ranks; distance *= 2) {
    for (int rank = 0; rank + distance < terms.ranks; rank += 2 * distance) {
      array_of(rank).write(index_of(rank), combined(combine, read(rank), read(rank + distance)));
    }
  }
  array_of(terms.own_rank).write(element, read(0) / static_cast<Value>(divisor));
}

}  // namespace

void tree_reduce(const Stream& stream, const RankTerms& terms, Combine combine, int divisor) {
  if (terms.count == 0) return;
  launch(stream, line_of(terms.count),
         is_floating(terms.dtype) ? &reduce_terms<float> : &reduce_terms<int64_t>, terms, combine,
         divisor);
}

}  // namespace lockstep::cuda
