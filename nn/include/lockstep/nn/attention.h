#pragma once

#include <cstdint>

#include "lockstep/nn/layers.h"

namespace lockstep::nn {

struct MultiheadAttentionOptions {
  int64_t features = 0;
  int64_t heads = 0;  ///< Must divide the features.
  bool bias = true;
};

/// Which keys a query may not see. In the uint8 masks a 1 hides a key, as True does in
/// torch.nn.MultiheadAttention. That is the opposite of scaled_dot_product_attention's mask.
struct AttentionMasks {
  /// uint8, PyTorch's boolean attn_mask: [queries, keys], [batch x heads, queries, keys], or four
  /// dimensions that broadcast to [batch, heads, queries, keys].
  Tensor is_hidden{};
  Variable score_bias{};    ///< Added to the scores: a floating-point attn_mask, in those shapes.
  Tensor key_is_padding{};  ///< uint8 [batch, keys], PyTorch's key_padding_mask.
  bool is_causal = false;   ///< Query i sees only keys 0 to i. It needs no mask.
};

/// torch.nn.MultiheadAttention with batch_first=True and no dropout: inputs are [batch, tokens,
/// features], and the result has the query's shape.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(const MultiheadAttentionOptions& options, Rng& rng);

  /// Self-attention, in which each token sees all.
  Variable forward(const Variable& input) override { return forward(input, input, input); }
  Variable forward(const Variable& query, const Variable& key, const Variable& value,
                   const AttentionMasks& masks = {});

  using Module::operator();
  Variable operator()(const Variable& query, const Variable& key, const Variable& value,
                      const AttentionMasks& masks = {}) {
    return forward(query, key, value, masks);
  }

 private:
  MultiheadAttentionOptions options_;
  Variable in_proj_weight_;
  Variable in_proj_bias_;
  Linear* out_proj_;
};

}  // namespace lockstep::nn
