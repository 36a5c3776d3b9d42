#include "lockstep/autograd/attention.h"

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/internal/attention_ops.h"
#include "lockstep/internal/check.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using internal::AttentionForward;
using internal::AttentionGrads;

namespace {

/// allocate(pass, parts) makes room for the gradients of the query, key and value, and returns
/// those of `inputs`, which are the same memory.
template <typename Allocate>
Variable record_attention(const AttentionForward& pass, const Variable& mask,
                          std::vector<Variable> inputs, Allocate allocate) {
  const internal::Attended attended = internal::attention(pass);
  inputs.push_back(mask);
  const auto backward = [allocate, is_causal = pass.is_causal, scale = pass.scale,
                         mask_input = inputs.size() - 1](const Context& context) {
    const AttentionForward forward{context.saved(0), context.saved(1), context.saved(2),
                                   context.saved(3), is_causal,        scale};
    AttentionGrads parts;
    Gradients grads = allocate(forward, parts);
    if (context.needs(mask_input))
      parts.mask = Tensor::zeros(forward.mask.shape(), {.device = forward.mask.device()});
    internal::attention_backward(parts,
                                 {forward, {context.saved(4), context.saved(5)}, context.grad()});
    grads.push_back(parts.mask);
    return grads;
  };
  return autograd::record(
      "scaled_dot_product_attention", attended.output, inputs,
      {pass.query, pass.key, pass.value, pass.mask, attended.output, attended.softmax}, backward);
}

/// The query (0), key (1) or value (2) in [batch, tokens, 3 x features], by heads.
Tensor packed_part(const Tensor& packed, int64_t heads, int64_t part) {
  return packed.reshape({packed.size(0), packed.size(1), 3, heads, packed.size(2) / (3 * heads)})
      .select(2, part)
      .transpose(1, 2);
}

}  // namespace

Variable scaled_dot_product_attention(const Variable& query, const Variable& key,
                                      const Variable& value, const AttentionOptions& options) {
  internal::require(query.defined() && key.defined() && value.defined(),
                    "scaled_dot_product_attention: the query, key or value is undefined");
  const std::vector inputs{autocast(query), autocast(key), autocast(value)};
  const AttentionForward pass =
      internal::prepare_attention(inputs[0].value(), inputs[1].value(), inputs[2].value(),
                                  options.mask.value(), options.is_causal, options.scale);
  return record_attention(
      pass, options.mask, inputs, [](const AttentionForward& saved, AttentionGrads& parts) {
        const auto like = [](const Tensor& x) { return internal::empty_heads(x, x.size(-1)); };
        parts = {like(saved.query), like(saved.key), like(saved.value)};
        return Gradients{parts.query, parts.key, parts.value};
      });
}

Variable autograd::internal::packed_attention(const Variable& projections, int64_t heads,
                                              const AttentionOptions& options) {
  const Tensor packed = projections.value();
  const AttentionForward pass = lockstep::internal::prepare_attention(
      packed_part(packed, heads, 0), packed_part(packed, heads, 1), packed_part(packed, heads, 2),
      options.mask.value(), options.is_causal, options.scale);
  const auto allocate = [heads, shape = packed.shape()](const AttentionForward& saved,
                                                        AttentionGrads& parts) {
    const Tensor whole = Tensor::empty(shape, {saved.query.dtype(), saved.query.device()});
    parts = {packed_part(whole, heads, 0), packed_part(whole, heads, 1),
             packed_part(whole, heads, 2)};
    return Gradients{whole};
  };
  return record_attention(pass, options.mask, {projections}, allocate).transpose(1, 2).flatten(2);
}

}  // namespace lockstep
