#pragma once

#include "cpu/simd/kernels.h"

/// Attention's steps between its matrix products. A block of scores has a row for each key and a
/// column for each query, so that a query has a lane to itself and sums its keys in turn. Arrays
/// with an element for each query are padded to a multiple of `max_lanes`.
namespace lockstep::cpu {

/// The score of a key and a query is product x scale + mask.
struct ScoreBlock {
  Strips<float> products;
  Strips<const float> mask;  ///< May be null.
  int64_t keys;
  int64_t queries;
  int64_t last_visible;  ///< The last key that query 0 sees. Each query after it sees one more.
  float scale;
};

/// For each query, over the blocks of keys so far.
struct RunningSoftmax {
  float* largest;
  float* total;       ///< Of exp(score - largest).
  float* correction;  ///< What the last block's change of `largest` does to earlier terms.
};

struct SoftmaxBackward {
  const float* largest;
  const float* normalizer;
  const float* mean_grad;  ///< Of the weights' gradients, weighted by the weights.
};

struct AttentionKernels {
  /// Replaces the products with exp(score - largest).
  void (*exponentiate)(const ScoreBlock&, const RunningSoftmax&);
  /// Replaces the products with the weights, and the weights' gradients with `factor` times the
  /// scores' gradients.
  void (*differentiate)(const ScoreBlock&, Strips<float> grads, const SoftmaxBackward&,
                        float factor);
  void (*scale_rows)(Rows<float>, const float* factors, int64_t rows, int64_t columns);
  /// The dot product of each column of `a` with that of `b`.
  void (*column_dots)(float* dots, Strips<const float> a, Strips<const float> b, int64_t rows,
                      int64_t columns);
};

}  // namespace lockstep::cpu
