#include <limits>
#include <utility>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/launch.cuh"

namespace lockstep::cuda {
namespace {

/// A place in a tensor of three dimensions, or such a tensor's sizes or strides.
struct Triple {
  int64_t outer;
  int64_t middle;
  int64_t inner;

  static Triple from(const Shape& values) { return {values[0], values[1], values[2]}; }

  /// Of the element with this number, in a contiguous tensor of these sizes.
  __device__ Triple place_of(int64_t number) const {
    return {number / inner / middle, number / inner % middle, number % inner};
  }
  __device__ int64_t number_of(const Triple& place) const {
    return (place.outer * middle + place.middle) * inner + place.inner;
  }
};

struct IndexOnGpu {
  /// One that is out of range is reported, and reads as `size`.
  __device__ int64_t at(const Triple& place) const {
    if (values == nullptr) return size - 1 - place.middle;
    const int64_t value = values[place.outer * strides.outer + place.middle * strides.middle +
                                 place.inner * strides.inner];
    if (0 <= value && value < size) return value;
    *bad_label = {value, -size};
    return size;
  }

  const int64_t* values;
  Triple strides;
  int64_t size;
  BadLabel* bad_label;
};

template <typename Bits>
__global__ void gather_bits(Bits* out, Triple sizes, const Bits* source, IndexOnGpu index) {
  const Triple place = sizes.place_of(thread_number());
  if (place.outer >= sizes.outer) return;
  const int64_t from = index.at(place);
  out[thread_number()] =
      from < index.size ? source[(place.outer * index.size + from) * sizes.inner + place.inner] : 0;
}

// To scatter, each term gets the key target x count + its place. Sorting the keys of a line of the
// index brings together the terms that meet, in their order, and one thread then adds them.
// `lines` is the shape of the keys: the index's, with 1 where that is broadcast.

__global__ void make_scatter_keys(int64_t* keys, Triple lines, IndexOnGpu index) {
  const Triple place = lines.place_of(thread_number());
  if (place.outer >= lines.outer) return;
  keys[thread_number()] = index.at(place) * lines.middle + place.middle;
}

constexpr int64_t runs_per_merge = 16;

/// Merges sorted runs of `run` keys. A key's new place is the number of smaller ones among them.
__global__ void merge_scatter_keys(int64_t* merged, const int64_t* keys, Triple lines,
                                   int64_t run) {
  const auto [outer, place, inner] = lines.place_of(thread_number());
  if (outer >= lines.outer) return;
  const int64_t key = keys[thread_number()];
  const int64_t first = place - place % (run * runs_per_merge);
  const int64_t end = smaller(first + run * runs_per_merge, lines.middle);
  int64_t rank = first;
  for (int64_t start = first; start < end; start += run) {
    int64_t low = start;
    for (int64_t high = smaller(start + run, end); low < high;) {
      const int64_t half = (low + high) / 2;
      if (keys[lines.number_of({outer, half, inner})] < key) {
        low = half + 1;
      } else {
        high = half;
      }
    }
    rank += low - start;
  }
  merged[lines.number_of({outer, rank, inner})] = key;
}

template <typename Sum>
__global__ void add_sorted_terms(Sum* out, int64_t size, const Sum* source, Triple sizes,
                                 const int64_t* keys, Triple lines) {
  const Triple place = sizes.place_of(thread_number());
  if (place.outer >= sizes.outer) return;
  const int64_t count = sizes.middle;
  const int64_t* line =
      keys + lines.number_of({place.outer % lines.outer, 0, place.inner % lines.inner});
  const int64_t target = line[place.middle * lines.inner] / count;
  const int64_t lowest_key = target * count;
  const bool is_first = place.middle == 0 || line[(place.middle - 1) * lines.inner] < lowest_key;
  if (!is_first || target == size) return;

  Sum& result = out[(place.outer * size + target) * sizes.inner + place.inner];
  Sum sum = result;
  for (int64_t rank = place.middle; rank < count; ++rank) {
    const int64_t term = line[rank * lines.inner] - lowest_key;
    if (term >= count) break;
    sum += source[sizes.number_of({place.outer, term, place.inner})];
  }
  result = sum;
}

Tensor sorted_scatter_keys(const Stream& stream, const Shape& shape, const IndexOnGpu& index) {
  const Triple lines = Triple::from(shape);
  const Grid grid = line_of(shape.numel());
  Tensor keys = Tensor::empty(shape, {DType::int64, stream.device()});
  Tensor merged = Tensor::empty_like(keys);
  launch(stream, grid, make_scatter_keys, mutable_address_of<int64_t>(keys), lines, index);
  for (int64_t run = 1; run < lines.middle; run *= runs_per_merge) {
    launch(stream, grid, merge_scatter_keys, mutable_address_of<int64_t>(merged),
           address_of<int64_t>(keys), lines, run);
    std::swap(keys, merged);
  }
  return keys;
}

IndexOnGpu index_on_gpu(const Tensor& index, int64_t size, BadLabel* bad_label) {
  if (!index.defined()) return {nullptr, {}, size, bad_label};
  return {address_of<int64_t>(index), Triple::from(index.strides()), size, bad_label};
}

}  // namespace

void CudaBackend::gather(Tensor& out, const internal::Gather& from) {
  const IndexOnGpu index = index_on_gpu(from.index, from.source.size(1), bad_label_);
  const auto copy_as = [&]<typename Bits>(Bits) {
    launch(stream_, line_of(out.numel()), gather_bits<Bits>, mutable_address_of<Bits>(out),
           Triple::from(out.shape()), address_of<Bits>(from.source), index);
  };
  switch (size_of(out.dtype())) {
    case 1: return copy_as(uint8_t{});
    case 2: return copy_as(uint16_t{});
    case 4: return copy_as(uint32_t{});
    default: return copy_as(uint64_t{});
  }
}

void CudaBackend::scatter_add(Tensor& out, const internal::ScatterAdd& terms) {
  const int64_t size = out.size(1);
  Shape lines = terms.index.shape();
  if (size >= std::numeric_limits<int64_t>::max() / lines[1]) {
    throw Error("scatter_add: on a GPU, the terms times the places must be fewer than 2^63");
  }
  for (const int dim : {0, 2}) {
    if (terms.index.strides()[dim] == 0) lines[dim] = 1;
  }
  const Tensor keys =
      sorted_scatter_keys(stream_, lines, index_on_gpu(terms.index, size, bad_label_));
  const auto add_as = [&]<typename Sum>(Sum) {
    launch(stream_, line_of(terms.source.numel()), add_sorted_terms<Sum>,
           mutable_address_of<Sum>(out), size, address_of<Sum>(terms.source),
           Triple::from(terms.source.shape()), address_of<int64_t>(keys), Triple::from(lines));
  };
  if (out.dtype() == DType::float32) return add_as(float{});
  add_as(uint64_t{});
}

}  // namespace lockstep::cuda
