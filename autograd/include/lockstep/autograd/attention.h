#pragma once

#include <cstdint>
#include <optional>

#include "lockstep/autograd/variable.h"

namespace lockstep {

struct AttentionOptions {
  /// Broadcasts to [..., heads, queries, keys]. In a uint8 mask, 1 lets the query see the key and 0
  /// hides it. A floating-point mask is added to the scores. If that requires a gradient, backward
  /// takes memory for all the scores.
  Variable mask{};
  bool is_causal = false;         ///< Query i sees only keys 0 to i. A mask may hide more.
  std::optional<double> scale{};  ///< 1 / sqrt(head size) by default.
};

/// softmax(query x key^T x scale + mask) x value, for a query [..., heads, queries, head size] and
/// a key and value [..., heads, keys, head size]. The value's head size may differ, and the leading
/// dimensions broadcast. A query that sees no key gives zeros, and passes on no gradient.
///
/// Memory grows with queries + keys, not with their product. It follows Autocast.
Variable scaled_dot_product_attention(const Variable& query, const Variable& key,
                                      const Variable& value, const AttentionOptions& options = {});

namespace autograd::internal {
/// Self-attention from [batch, tokens, 3 x features], which holds each token's query, key and
/// value, to [batch, tokens, features]. Three slices would each fill a gradient of the whole.
Variable packed_attention(const Variable& projections, int64_t heads,
                          const AttentionOptions& options = {});
}  // namespace autograd::internal

}  // namespace lockstep
