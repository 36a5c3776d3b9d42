#include "lockstep/nn/attention.h"

#include <cmath>
#include <limits>
#include <string_view>

#include "lockstep/autograd/attention.h"
#include "lockstep/internal/check.h"

namespace lockstep::nn {
namespace {

/// `mask` in a shape that broadcasts to `scores`, which is [batch, heads, queries, keys].
Variable fit_to_scores(std::string_view name, const Variable& mask, const Shape& scores) {
  if (mask.shape() == Shape{scores[0] * scores[1], scores[2], scores[3]})
    return mask.reshape(scores);
  bool fits = mask.ndim() == 2 || mask.ndim() == 4;
  for (int back = 1; fits && back <= mask.ndim(); ++back)
    fits = mask.size(-back) == 1 || mask.size(-back) == scores[4 - back];
  internal::require(fits,
                    "MultiheadAttention: expected {} of shape [{}, {}], [{}, {}, {}] or {}, but "
                    "got {}",
                    name, scores[2], scores[3], scores[0] * scores[1], scores[2], scores[3], scores,
                    mask.shape());
  return mask;
}

Tensor is_zero_in(std::string_view name, const Tensor& mask) {
  internal::require(mask.dtype() == DType::uint8,
                    "MultiheadAttention: expected {} to be uint8, but got {}", name, mask.dtype());
  return equal(mask, 0);
}

/// As the one mask of scaled_dot_product_attention.
Variable merge_masks(const AttentionMasks& masks, const Shape& scores) {
  Tensor visible;
  if (masks.is_hidden.defined())
    visible = fit_to_scores("is_hidden", is_zero_in("is_hidden", masks.is_hidden), scores).value();
  if (const Tensor& padding = masks.key_is_padding; padding.defined()) {
    internal::require(padding.shape() == Shape{scores[0], scores[3]},
                      "MultiheadAttention: expected key_is_padding of shape [{}, {}], but got {}",
                      scores[0], scores[3], padding.shape());
    const Tensor is_token = is_zero_in("key_is_padding", padding).unsqueeze(1).unsqueeze(1);
    visible = visible.defined() ? minimum(visible, is_token) : is_token;
  }
  if (!masks.score_bias.defined()) return visible.defined() ? Variable(visible) : Variable();

  const Tensor terms = masks.score_bias.value();
  internal::require(is_floating(terms.dtype()),
                    "MultiheadAttention: expected a floating-point score_bias, but got {}",
                    terms.dtype());
  Variable bias = fit_to_scores("score_bias", masks.score_bias, scores);
  if (!visible.defined()) return bias;
  const Variable hidden =
      Tensor::full({}, -std::numeric_limits<double>::infinity(), {terms.dtype(), terms.device()});
  return where(visible, bias, hidden);
}

}  // namespace

MultiheadAttention::MultiheadAttention(const MultiheadAttentionOptions& options, Rng& rng)
    : options_(options) {
  const int64_t features = options.features;
  internal::require(features > 0 && options.heads > 0 && features % options.heads == 0,
                    "MultiheadAttention: the features must be a positive multiple of the heads, "
                    "but they are {} and {}",
                    features, options.heads);
  const double xavier_bound = std::sqrt(6.0 / static_cast<double>(4 * features));
  in_proj_weight_ = add_parameter("in_proj_weight",
                                  (rand({3 * features, features}, rng) - 0.5) * (2 * xavier_bound));
  out_proj_ = &add_module("out_proj", Linear({features, features, options.bias}, rng));
  if (!options.bias) return;
  in_proj_bias_ = add_parameter("in_proj_bias", Tensor::zeros({3 * features}));
  out_proj_->bias().value().fill(0);
}

Variable MultiheadAttention::forward(const Variable& query, const Variable& key,
                                     const Variable& value, const AttentionMasks& masks) {
  const int64_t features = options_.features;
  const int64_t heads = options_.heads;
  internal::require(query.ndim() == 3 && key.ndim() == 3 && query.size(2) == features &&
                        key.size(2) == features && key.size(0) == query.size(0) &&
                        value.shape() == key.shape(),
                    "MultiheadAttention: expected a query [batch, queries, {0}] and a key and "
                    "value [batch, keys, {0}], but got {1}, {2} and {3}",
                    features, query.shape(), key.shape(), value.shape());
  const int64_t batch = query.size(0);
  const AttentionOptions options{
      .mask = merge_masks(masks, {batch, heads, query.size(1), key.size(1)}),
      .is_causal = masks.is_causal};
  // One tall matrix product is faster than one for each sample.
  const auto rows = [&](const Variable& x) { return x.reshape({batch * x.size(1), features}); };

  Variable attended;
  if (query.is_same(key) && query.is_same(value)) {
    const Variable packed = linear(rows(query), in_proj_weight_, in_proj_bias_);
    attended = autograd::internal::packed_attention(
        packed.reshape({batch, query.size(1), 3 * features}), heads, options);
  } else {
    const auto project = [&](const Variable& x, int64_t part) {
      const auto third = [&](const Variable& whole) {
        return whole.defined() ? whole.slice(0, part * features, (part + 1) * features) : whole;
      };
      return linear(rows(x), third(in_proj_weight_), third(in_proj_bias_))
          .reshape({batch, x.size(1), heads, features / heads})
          .transpose(1, 2);
    };
    attended =
        scaled_dot_product_attention(project(query, 0), project(key, 1), project(value, 2), options)
            .transpose(1, 2);
  }
  return (*out_proj_)(rows(attended)).reshape(query.shape());
}

}  // namespace lockstep::nn
