#include <cfloat>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/attention.cuh"

namespace lockstep::cuda {
namespace attention_tiles {
namespace {

/// Joins, from left to right, what the threads of each row have.
template <typename Join>
__device__ PerRow join_rows(const PerRow& own, const Join& join) {
  __shared__ Shared<tile_side, side_threads> parts;
  for (int i = 0; i < per_thread; ++i) parts[tile_row(i)][threadIdx.x] = own[i];
  __syncthreads();
  PerRow whole{};
  for (int i = 0; i < per_thread; ++i) {
    whole[i] = parts[tile_row(i)][0];
    for (int x = 1; x < side_threads; ++x) whole[i] = join(whole[i], parts[tile_row(i)][x]);
  }
  __syncthreads();
  return whole;
}

/// Goes through the keys, and rescales the sums so far whenever a query finds a larger score.
__global__ void __launch_bounds__(block_threads)
    attend(Heads output, float* softmax, Operands operands, int64_t queries) {
  const Place place = place_among(queries);
  const Head head(operands, place.head);
  PerRow largest{-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX};  // Finite, so a hidden key weighs 0.
  PerRow totals{};
  Tile sums{};
  for (int64_t key = 0; key < head.keys_seen_from(place.top); key += tile_side) {
    Tile weights = dots(head.query, place.top, head.key, key);
    PerRow now = largest;
    for_each_element([&](int i, int j) {
      weights[i][j] = head.score(weights[i][j], place.top + tile_row(i), key + tile_column(j));
      now[i] = fmaxf(now[i], weights[i][j]);
    });
    now = join_rows(now, [](float a, float b) { return fmaxf(a, b); });
    for (int i = 0; i < per_thread; ++i) {
      const float correction = expf(largest[i] - now[i]);
      totals[i] *= correction;
      for (int j = 0; j < per_thread; ++j) {
        sums[i][j] *= correction;
        weights[i][j] = expf(weights[i][j] - now[i]);
        totals[i] += weights[i][j];
      }
    }
    largest = now;
    add_product(sums, weights, head.value, key, place.left);
  }

  totals = join_rows(totals, [](float a, float b) { return a + b; });
  for (int i = 0; i < per_thread; ++i) {
    const float normalizer = totals[i] == 0 ? 0 : 1 / totals[i];
    for (float& sum : sums[i]) sum *= normalizer;
    const int64_t query = place.top + tile_row(i);
    if (query >= queries || place.left + threadIdx.x != 0) continue;
    softmax[2 * place.head * queries + query] = largest[i];
    softmax[(2 * place.head + 1) * queries + query] = normalizer;
  }
  output[place.head].write(place.top, place.left, sums);
}

}  // namespace
}  // namespace attention_tiles

void CudaBackend::attention(internal::Attended& out, const internal::AttentionForward& pass) {
  using namespace attention_tiles;
  const int64_t queries = pass.query.size(-2);
  launch(stream_, grid_of_tiles(out.softmax.size(0), queries, pass.value.size(-1)), attend,
         Heads::to_write(out.output), mutable_address_of<float>(out.softmax), Operands(pass),
         queries);
}

}  // namespace lockstep::cuda
