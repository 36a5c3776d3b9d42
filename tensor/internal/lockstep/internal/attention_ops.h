#pragma once

#include <optional>

#include "lockstep/tensor/tensor.h"

/// softmax(query x key^T x scale + mask) x value, computed block by block so that the scores are
/// never in memory together. A head is one matrix of the last two dimensions.
namespace lockstep::internal {

/// The tensors have the same leading dimensions, and any strides but the last, which is 1.
struct AttentionForward {
  Tensor query;  ///< [..., queries, depth]
  Tensor key;    ///< [..., keys, depth]
  Tensor value;  ///< [..., keys, width]
  /// [..., queries, keys] with any strides, or undefined. Zeros of a uint8 one hide their keys, and
  /// a float32 one is added.
  Tensor mask;
  bool is_causal;
  float scale;
};

struct Attended {
  Tensor output;  ///< [..., queries, width]
  /// float32 [heads, 2, queries]: each query's largest score, and the factor that makes its weights
  /// sum to 1, or 0 if it sees no key. Their log-sum-exp would lose the factor beside a huge mask.
  Tensor softmax;
};

struct AttentionBackward {
  AttentionForward forward;
  Attended attended;
  Tensor grad;
};

/// In the shapes of an AttentionForward. They may be parts of one tensor.
struct AttentionGrads {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask{};  ///< Undefined if it is not wanted. Else it starts as contiguous float32 zeros.
};

/// Checks and broadcasts the operands. The default scale is 1 / sqrt(depth).
AttentionForward prepare_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const Tensor& mask, bool is_causal, std::optional<double> scale);

/// A new tensor like `heads`, but for the last size. If the heads of a token are neighbours in
/// memory, they stay so.
Tensor empty_heads(const Tensor& heads, int64_t width);

Attended attention(const AttentionForward& pass);
void attention_backward(AttentionGrads& out, const AttentionBackward& pass);

}  // namespace lockstep::internal
