#include <cmath>
#include <numeric>
#include <utility>

#include "lockstep/internal/attention_ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep::internal {
namespace {

constexpr std::string_view attention_name = "scaled_dot_product_attention";

Shape shape_of_heads(const Tensor& heads) {
  Shape shape = heads.shape();
  shape.erase(shape.size() - 1);
  shape.erase(shape.size() - 1);
  return shape;
}

Shape heads_of_size(Shape heads, int64_t rows, int64_t columns) {
  heads.push_back(rows);
  heads.push_back(columns);
  return heads;
}

Tensor with_dense_rows(const Tensor& x) {
  return x.size(-1) == 1 || x.strides()[x.ndim() - 1] == 1 ? x : x.contiguous();
}

Tensor expand_attention_mask(const Tensor& mask, const Shape& scores) {
  if (!mask.defined()) return {};
  require(mask.dtype() == DType::uint8 || is_floating(mask.dtype()),
          "{}: expected a uint8 or floating-point mask, but got {}", attention_name, mask.dtype());
  bool fits = mask.ndim() <= scores.size();
  for (int back = 1; fits && back <= mask.ndim(); ++back)
    fits = mask.size(-back) == 1 || mask.size(-back) == scores[scores.size() - back];
  require(fits, "{}: expected a mask that broadcasts to the scores' shape {}, but got {}",
          attention_name, scores, mask.shape());
  return (is_floating(mask.dtype()) ? mask.to(DType::float32) : mask).expand(scores);
}

bool has_nothing_to_attend(const AttentionForward& pass) {
  return pass.query.numel() == 0 || pass.value.numel() == 0;
}

}  // namespace

AttentionForward prepare_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const Tensor& mask, bool is_causal,
                                   std::optional<double> scale) {
  require_floating(attention_name, query);
  require_same_type_and_device(attention_name, query, key);
  require_same_type_and_device(attention_name, query, value);
  require_same_device(attention_name, query, mask);
  require(query.ndim() >= 2 && key.ndim() >= 2 && value.ndim() >= 2 && query.size(-1) > 0 &&
              query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
          "{}: expected a query [..., L, E], a key [..., S, E] and a value [..., S, V] with E > 0, "
          "but got {}, {} and {}",
          attention_name, query.shape(), key.shape(), value.shape());
  const double factor = scale.value_or(1 / std::sqrt(query.size(-1)));
  require(std::isfinite(factor), "{}: expected a finite scale, but got {}", attention_name, factor);
  const Shape heads = broadcast_shapes(
      attention_name, shape_of_heads(query),
      broadcast_shapes(attention_name, shape_of_heads(key), shape_of_heads(value)));
  const auto expanded = [&](const Tensor& x) {
    return with_dense_rows(x).expand(heads_of_size(heads, x.size(-2), x.size(-1)));
  };
  return {.query = expanded(query),
          .key = expanded(key),
          .value = expanded(value),
          .mask = expand_attention_mask(mask, heads_of_size(heads, query.size(-2), key.size(-2))),
          .is_causal = is_causal,
          .scale = static_cast<float>(factor)};
}

Tensor empty_heads(const Tensor& heads, int64_t width) {
  const int rows = heads.ndim() - 2;
  Shape shape = heads.shape();
  shape[rows + 1] = width;
  Dims order = shape;
  std::iota(order.begin(), order.end(), 0);
  if (rows > 0 && heads.strides()[rows - 1] < heads.strides()[rows])
    std::swap(order[rows - 1], order[rows]);
  return empty_in_order(shape, order, heads.dtype(), heads.device());
}

Attended attention(const AttentionForward& pass) {
  Attended out{empty_heads(pass.query, pass.value.size(-1)),
               Tensor::empty({shape_of_heads(pass.query).numel(), 2, pass.query.size(-2)},
                             {.device = pass.query.device()})};
  if (has_nothing_to_attend(pass)) {
    out.output.fill(0);
  } else {
    backend_for(pass.query).attention(out, pass);
  }
  return out;
}

void attention_backward(AttentionGrads& out, const AttentionBackward& pass) {
  if (has_nothing_to_attend(pass.forward)) {
    for (Tensor* grad : {&out.query, &out.key, &out.value}) grad->fill(0);
    return;
  }
  backend_for(pass.grad).attention_backward(
      out, {pass.forward, pass.attended, with_dense_rows(pass.grad)});
}

}  // namespace lockstep::internal
