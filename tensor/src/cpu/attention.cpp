#include "cpu/simd/attention.h"

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/cpu_backend.h"
#include "cpu/gemm_operands.h"
#include "cpu/parallel.h"

namespace lockstep::cpu {
namespace {

using internal::AttentionForward;

// These cut sums, so changing them changes bits. Few causal queries skip more of the hidden keys.
constexpr int64_t most_keys_in_block = 256;
constexpr int64_t most_queries_in_block = 96;
constexpr int64_t most_causal_queries_in_block = 32;

using PerQuery = std::array<float, most_queries_in_block>;

int64_t offset_of_head(const Tensor& heads, int64_t head) {
  int64_t offset = 0;
  for (int dim = heads.ndim() - 3; dim >= 0; --dim) {
    offset += head % heads.shape()[dim] * heads.strides()[dim];
    head /= heads.shape()[dim];
  }
  return offset;
}

/// The rows of every head of a tensor.
template <typename T>
struct HeadRows {
  HeadRows(const Tensor& heads, T* address)
      : tensor(heads),
        first(address),
        step(heads.strides()[heads.ndim() - 2]),
        width(heads.size(-1)),
        offsets(multiples_of(step, std::min(heads.size(-2), most_keys_in_block))) {}

  Rows<T> from(int64_t head, int64_t row) const {
    return {first + offset_of_head(tensor, head) + row * step, step};
  }

  /// The last head is followed by the first.
  Span in_next_head(int64_t head, Range rows) const {
    return {from(head + 1, rows.begin).first, width, rows.size(), step};
  }

  Tensor tensor;
  T* first;
  int64_t step;
  int64_t width;
  Offsets offsets;
};

HeadRows<const float> heads_to_read(const Tensor& heads) {
  Tensor wide = widened(heads);
  if (wide.size(-1) > 1 && wide.strides()[wide.ndim() - 1] != 1) wide = wide.contiguous();
  return {wide, wide.data<float>()};
}

/// For a 16-bit tensor, the caller copies them to it.
HeadRows<float> heads_to_write(const Tensor& heads) {
  Tensor wide = heads.dtype() == DType::float32 ? heads : Tensor::empty(heads.shape());
  return {wide, wide.mutable_data<float>()};
}

void narrow_heads(Tensor& heads, const HeadRows<float>& written) {
  if (heads.dtype() != DType::float32) heads.copy_from(written.tensor);
}

/// Some queries of one head, with some of its keys.
struct AttentionTile {
  int64_t head;
  Range queries;
  Range keys;
};

// What a tile prefetches: the same rows of the next head, once.

template <typename T>
Span next_queries(const HeadRows<T>& by_query, const AttentionTile& tile) {
  return tile.keys.begin == 0 ? by_query.in_next_head(tile.head, tile.queries) : Span();
}

template <typename T>
Span next_keys(const HeadRows<T>& by_key, const AttentionTile& tile) {
  return tile.queries.begin == 0 ? by_key.in_next_head(tile.head, tile.keys) : Span();
}

/// What both passes do with a tile. Its working matrices all have one layout.
class AttentionTiles {
 public:
  AttentionTiles(const AttentionForward& pass, int64_t matrices)
      : query(heads_to_read(pass.query)),
        key(heads_to_read(pass.key)),
        value(heads_to_read(pass.value)),
        query_blocks(cut_queries(pass)),
        pass_(pass),
        keys_in_block_(even_pieces(pass.key.size(-2), most_keys_in_block).piece_size),
        longest_side_(
            std::max({keys_in_block_, query_blocks.piece_size, query.width, value.width})),
        row_step_(odd_lines_for(std::max({query_blocks.piece_size, query.width, value.width}))),
        row_offsets_(multiples_of(row_step_, keys_in_block_)),
        column_offsets_(multiples_of(1, longest_side_)),
        scratch_(ThreadScratch::zeroed((matrices + 1) * longest_side_ * row_step_)) {}

  /// One of the calling thread's.
  Strips<float> matrix(int64_t index) {
    return {scratch_.get() + (index + 1) * longest_side_ * row_step_, row_step_};
  }

  Pieces key_blocks(Range queries) const {
    const int64_t keys = pass_.key.size(-2);
    return {pass_.is_causal ? std::min(keys, queries.end) : keys, keys_in_block_};
  }

  static void transpose(Strips<float> to, const HeadRows<const float>& from, int64_t head,
                        Range rows) {
    kernels().transpose(to, from.from(head, rows.begin), rows.size(), from.width);
  }

  static void pack(Strips<float> to, const HeadRows<const float>& from, int64_t head, Range rows) {
    kernels().pad_rows(to, from.from(head, rows.begin), rows.size(), from.width);
  }

  /// Each key's row of `by_key` times each query's column of `transposed`.
  void dot(Strips<float> to, const HeadRows<const float>& by_key, Strips<float> transposed,
           const AttentionTile& tile, Span needed_soon) const {
    kernels().gemm({.c = {to.first, row_offsets_.data()},
                    .a = {by_key.from(tile.head, tile.keys.begin).first, by_key.offsets.data(),
                          column_offsets_.data()},
                    .b = transposed.readable(),
                    .rows = tile.keys.size(),
                    .columns = tile.queries.size(),
                    .depth = by_key.width,
                    .needed_soon = {needed_soon, next_keys(by_key, tile)}});
  }

  ScoreBlock scores(Strips<float> to, Strips<float> transposed_queries, const AttentionTile& tile) {
    dot(to, key, transposed_queries, tile, next_queries(query, tile));
    return {
        .products = to,
        .mask = pass_.mask.defined() ? gather_mask(tile) : Strips<const float>(),
        .keys = tile.keys.size(),
        .queries = tile.queries.size(),
        .last_visible = pass_.is_causal ? tile.queries.begin - tile.keys.begin : tile.keys.size(),
        .scale = pass_.scale};
  }

  /// Gives each query the weighted sum of the keys' `rows`, on top of the earlier tiles'.
  void sum_over_keys(const HeadRows<float>& to, Strips<float> weights, Strips<float> rows,
                     const AttentionTile& tile, Span needed_soon) const {
    kernels().gemm({.c = {to.from(tile.head, tile.queries.begin).first, to.offsets.data()},
                    .a = {weights.first, column_offsets_.data(), row_offsets_.data()},
                    .b = rows.readable(),
                    .rows = tile.queries.size(),
                    .columns = to.width,
                    .depth = tile.keys.size(),
                    .accumulate = tile.keys.begin > 0,
                    .needed_soon = {needed_soon, next_queries(to, tile)}});
  }

  /// The same for each key, of the queries' `rows`.
  void sum_over_queries(const HeadRows<float>& to, Strips<float> weights, Strips<float> rows,
                        const AttentionTile& tile) const {
    kernels().gemm({.c = {to.from(tile.head, tile.keys.begin).first, to.offsets.data()},
                    .a = {weights.first, row_offsets_.data(), column_offsets_.data()},
                    .b = rows.readable(),
                    .rows = tile.keys.size(),
                    .columns = to.width,
                    .depth = tile.queries.size(),
                    .accumulate = tile.queries.begin > 0,
                    .needed_soon = {next_keys(to, tile)}});
  }

  const HeadRows<const float> query;
  const HeadRows<const float> key;
  const HeadRows<const float> value;
  const Pieces query_blocks;

 private:
  /// Rows of an odd number of cache lines spread a column over the cache's sets.
  static int64_t odd_lines_for(int64_t floats) {
    return (divide_up(floats, max_lanes) | 1) * max_lanes;
  }

  static Pieces cut_queries(const AttentionForward& pass) {
    const int64_t queries = pass.query.size(-2);
    const int64_t most = pass.is_causal ? most_causal_queries_in_block : most_queries_in_block;
    return {queries, round_up(even_pieces(queries, most).piece_size, max_lanes)};
  }

  Strips<const float> gather_mask(const AttentionTile& tile) {
    const Strips<float> to = matrix(-1);
    const Tensor& mask = pass_.mask;
    const int64_t query_step = mask.strides()[mask.ndim() - 2];
    const int64_t key_step = mask.strides()[mask.ndim() - 1];
    const auto copy = [&](const auto* from, auto as_term) {
      from += offset_of_head(mask, tile.head) + tile.keys.begin * key_step;
      for (int64_t i = 0; i < tile.queries.size(); ++i) {
        const auto* row = from + (tile.queries.begin + i) * query_step;
        float* column = to.at(0, i);
        for (int64_t j = 0; j < tile.keys.size(); ++j)
          column[j * to.row_step] = as_term(row[j * key_step]);
      }
    };
    if (mask.dtype() == DType::uint8) {
      static constexpr std::array terms{-std::numeric_limits<float>::infinity(), 0.0F};
      copy(mask.data<uint8_t>(), [](uint8_t allows) { return terms[allows != 0 ? 1 : 0]; });
    } else {
      copy(mask.data<float>(), [](float term) { return term; });
    }
    return to.readable();
  }

  const AttentionForward& pass_;
  int64_t keys_in_block_;
  int64_t longest_side_;
  int64_t row_step_;
  Offsets row_offsets_;
  Offsets column_offsets_;
  ThreadScratch scratch_;
};

/// The gradients of one head after another. A head is one task, so no two tasks add to one key.
class AttentionGradients {
 public:
  AttentionGradients(internal::AttentionGrads& out, const internal::AttentionBackward& pass)
      : query(heads_to_write(out.query)),
        key(heads_to_write(out.key)),
        value(heads_to_write(out.value)),
        tiles_(pass.forward, matrix_count),
        output_(heads_to_read(pass.attended.output)),
        grad_(heads_to_read(pass.grad)),
        softmax_(pass.attended.softmax.data<float>()),
        mask_(out.mask.defined() ? out.mask.mutable_data<float>() : nullptr),
        queries_(out.query.size(-2)),
        keys_(out.key.size(-2)),
        scale_(pass.forward.scale) {}

  void of_head(int64_t head) {
    // The first queries overwrite the gradients of the keys that they see.
    for (int64_t row = tiles_.key_blocks(tiles_.query_blocks[0]).whole.end; row < keys_; ++row) {
      std::fill_n(key.from(head, row).first, key.width, 0.0F);
      std::fill_n(value.from(head, row).first, value.width, 0.0F);
    }
    for (int64_t block = 0; block < tiles_.query_blocks.count(); ++block)
      add_queries(head, tiles_.query_blocks[block]);
  }

  const HeadRows<float> query;
  const HeadRows<float> key;
  const HeadRows<float> value;

 private:
  static constexpr int64_t matrix_count = 7;

  void add_queries(int64_t head, Range queries) {
    const Strips<float> query_rows = tiles_.matrix(0);
    const Strips<float> query_columns = tiles_.matrix(1);
    const Strips<float> grad_rows = tiles_.matrix(2);
    const Strips<float> grad_columns = tiles_.matrix(3);
    const Strips<float> key_rows = tiles_.matrix(4);
    const Strips<float> weights = tiles_.matrix(5);
    const Strips<float> score_grads = tiles_.matrix(6);
    AttentionTiles::pack(query_rows, tiles_.query, head, queries);
    AttentionTiles::transpose(query_columns, tiles_.query, head, queries);
    AttentionTiles::pack(grad_rows, grad_, head, queries);
    AttentionTiles::transpose(grad_columns, grad_, head, queries);

    PerQuery largest{};
    PerQuery normalizer{};
    PerQuery mean_grad{};
    const float* saved = softmax_ + head * 2 * queries_ + queries.begin;
    std::copy_n(saved, queries.size(), largest.begin());
    std::copy_n(saved + queries_, queries.size(), normalizer.begin());
    // That mean is also the dot product of the output and its gradient.
    AttentionTiles::transpose(weights, output_, head, queries);
    kernels().attention->column_dots(mean_grad.data(), weights.readable(), grad_columns.readable(),
                                     grad_.width, queries.size());

    const Pieces key_blocks = tiles_.key_blocks(queries);
    for (int64_t block = 0; block < key_blocks.count(); ++block) {
      const AttentionTile tile{head, queries, key_blocks[block]};
      AttentionTiles::pack(key_rows, tiles_.key, head, tile.keys);
      tiles_.dot(score_grads, tiles_.value, grad_columns, tile, next_queries(grad_, tile));
      kernels().attention->differentiate(tiles_.scores(weights, query_columns, tile), score_grads,
                                         {largest.data(), normalizer.data(), mean_grad.data()},
                                         mask_ != nullptr ? 1 : scale_);
      if (mask_ != nullptr) copy_to_mask_and_scale(score_grads, tile);
      tiles_.sum_over_queries(value, weights, grad_rows, tile);
      tiles_.sum_over_queries(key, score_grads, query_rows, tile);
      tiles_.sum_over_keys(query, score_grads, key_rows, tile, next_queries(output_, tile));
    }
  }

  void copy_to_mask_and_scale(Strips<float> score_grads, const AttentionTile& tile) const {
    for (int64_t i = 0; i < tile.queries.size(); ++i) {
      float* row = mask_ + (tile.head * queries_ + tile.queries.begin + i) * keys_;
      for (int64_t j = 0; j < tile.keys.size(); ++j) {
        row[tile.keys.begin + j] = *score_grads.at(j, i);
        *score_grads.at(j, i) *= scale_;
      }
    }
  }

  AttentionTiles tiles_;
  HeadRows<const float> output_;
  HeadRows<const float> grad_;
  const float* softmax_;
  float* mask_;
  int64_t queries_;
  int64_t keys_;
  float scale_;
};

}  // namespace

void CpuBackend::attention(internal::Attended& out, const AttentionForward& pass) {
  const AttentionKernels& steps = *kernels().attention;
  AttentionTiles tiles(pass, 3);
  const HeadRows<float> output = heads_to_write(out.output);
  auto* softmax = out.softmax.mutable_data<float>();
  const int64_t length = pass.query.size(-2);
  const int64_t tasks_per_head = tiles.query_blocks.count();

  parallel_for(out.softmax.size(0) * tasks_per_head, [&](int64_t task) {
    const int64_t head = task / tasks_per_head;
    const Range queries = tiles.query_blocks[task % tasks_per_head];
    const Strips<float> query_columns = tiles.matrix(0);
    const Strips<float> value_rows = tiles.matrix(1);
    const Strips<float> weights = tiles.matrix(2);
    const Rows<float> rows = output.from(head, queries.begin);
    AttentionTiles::transpose(query_columns, tiles.query, head, queries);

    PerQuery largest;
    largest.fill(std::numeric_limits<float>::lowest());  // Finite, so a hidden key weighs 0.
    PerQuery total{};
    PerQuery factors{};
    const Pieces key_blocks = tiles.key_blocks(queries);
    for (int64_t block = 0; block < key_blocks.count(); ++block) {
      const AttentionTile tile{head, queries, key_blocks[block]};
      AttentionTiles::pack(value_rows, tiles.value, head, tile.keys);
      steps.exponentiate(tiles.scores(weights, query_columns, tile),
                         {largest.data(), total.data(), factors.data()});
      if (block > 0) steps.scale_rows(rows, factors.data(), queries.size(), output.width);
      tiles.sum_over_keys(output, weights, value_rows, tile, next_keys(tiles.value, tile));
    }

    for (int64_t i = 0; i < queries.size(); ++i) factors[i] = total[i] == 0 ? 0 : 1 / total[i];
    steps.scale_rows(rows, factors.data(), queries.size(), output.width);
    float* saved = softmax + head * 2 * length + queries.begin;
    std::copy_n(largest.begin(), queries.size(), saved);
    std::copy_n(factors.begin(), queries.size(), saved + length);
  });
  narrow_heads(out.output, output);
}

void CpuBackend::attention_backward(internal::AttentionGrads& out,
                                    const internal::AttentionBackward& pass) {
  AttentionGradients grads(out, pass);
  parallel_for(pass.attended.softmax.size(0), [&](int64_t head) { grads.of_head(head); });
  narrow_heads(out.query, grads.query);
  narrow_heads(out.key, grads.key);
  narrow_heads(out.value, grads.value);
}

}  // namespace lockstep::cpu
