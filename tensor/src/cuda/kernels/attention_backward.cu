#include <algorithm>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/attention.cuh"

// The queries' gradients sum over keys, and the keys' over queries. Each has a kernel that computes
// the weights again, so that no two blocks add to one element.
namespace lockstep::cuda {
namespace attention_tiles {
namespace {

struct Backward {
  /// Turns a product into its weight, and the weight's gradient into the score's.
  __device__ void differentiate(float& product, float& weight_grad, const Head& head, int64_t index,
                                int64_t query, int64_t key) const {
    if (query >= queries) {
      product = weight_grad = 0;
      return;
    }
    const float* saved = softmax + 2 * index * queries + query;
    product = expf(head.score(product, query, key) - saved[0]) * saved[queries];
    weight_grad = product * (weight_grad - mean_grads[index * queries + query]);
  }

  Operands operands;
  Heads grad;
  const float* softmax;
  const float* mean_grads;
  int64_t queries;
  int64_t keys;
};

/// The weighted mean of the gradients of a query's weights, which is output . grad.
__global__ void average_weight_grads(float* means, Heads output, Heads grad, int64_t queries,
                                     int64_t count) {
  const int64_t at = thread_number();
  if (at >= count) return;
  const Matrix outputs = output[at / queries];
  const Matrix grads = grad[at / queries];
  const int64_t query = at % queries;
  float sum = 0;
  for (int64_t column = 0; column < outputs.columns; ++column)
    sum = fmaf(outputs.read(query, column), grads.read(query, column), sum);
  means[at] = sum;
}

// Unless it is told that one block at a time is enough, ptxas spills these two kernels' tiles.
__global__ void __launch_bounds__(block_threads, 1)
    differentiate_queries(Heads query_grad, Heads mask_grad, Backward pass) {
  const Place place = place_among(pass.queries);
  const Head head(pass.operands, place.head);
  const Matrix grad = pass.grad[place.head];
  const Matrix masks = mask_grad[place.head];
  Tile sums{};
  for (int64_t key = 0; key < head.keys_seen_from(place.top); key += tile_side) {
    Tile weights = dots(head.query, place.top, head.key, key);
    Tile grads = dots(grad, place.top, head.value, key);
    for_each_element([&](int i, int j) {
      pass.differentiate(weights[i][j], grads[i][j], head, place.head, place.top + tile_row(i),
                         key + tile_column(j));
    });
    if (place.left == 0) masks.write(place.top, key, grads);
    add_product(sums, grads, head.key, key, place.left);
  }
  for_each_element([&](int i, int j) { sums[i][j] *= head.scale; });
  query_grad[place.head].write(place.top, place.left, sums);
}

/// Its tiles have a row for each key.
__global__ void __launch_bounds__(block_threads, 1)
    differentiate_keys(Heads key_grad, Heads value_grad, Backward pass) {
  const Place place = place_among(pass.keys);
  const Head head(pass.operands, place.head);
  const Matrix grad = pass.grad[place.head];
  Tile key_sums{};
  Tile value_sums{};
  for (int64_t query = head.is_causal ? place.top : 0; query < pass.queries; query += tile_side) {
    Tile weights = dots(head.key, place.top, head.query, query);
    Tile grads = dots(head.value, place.top, grad, query);
    for_each_element([&](int i, int j) {
      pass.differentiate(weights[i][j], grads[i][j], head, place.head, query + tile_column(j),
                         place.top + tile_row(i));
    });
    add_product(key_sums, grads, head.query, query, place.left);
    add_product(value_sums, weights, grad, query, place.left);
  }
  for_each_element([&](int i, int j) { key_sums[i][j] *= head.scale; });
  key_grad[place.head].write(place.top, place.left, key_sums);
  value_grad[place.head].write(place.top, place.left, value_sums);
}

}  // namespace
}  // namespace attention_tiles

void CudaBackend::attention_backward(internal::AttentionGrads& out,
                                     const internal::AttentionBackward& pass) {
  using namespace attention_tiles;
  const int64_t heads = pass.attended.softmax.size(0);
  const int64_t queries = out.query.size(-2);
  const int64_t keys = out.key.size(-2);
  Tensor means = Tensor::empty({heads, queries}, {.device = pass.grad.device()});
  launch(stream_, line_of(means.numel()), average_weight_grads, mutable_address_of<float>(means),
         Heads(pass.attended.output), Heads(pass.grad), queries, means.numel());

  const Backward job{.operands = Operands(pass.forward),
                     .grad = pass.grad,
                     .softmax = address_of<float>(pass.attended.softmax),
                     .mean_grads = address_of<float>(means),
                     .queries = queries,
                     .keys = keys};
  launch(stream_, grid_of_tiles(heads, queries, out.query.size(-1)), differentiate_queries,
         Heads::to_write(out.query), Heads::to_write(out.mask), job);
  launch(stream_, grid_of_tiles(heads, keys, std::max(out.key.size(-1), out.value.size(-1))),
         differentiate_keys, Heads::to_write(out.key), Heads::to_write(out.value), job);
}

}  // namespace lockstep::cuda
