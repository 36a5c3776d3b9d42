#include <algorithm>
#include <string>
#include <utility>

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/layout.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using autograd::record;

namespace {

/// `shape` with the reduced dimensions kept, at size 1.
Shape kept_shape(Shape shape, const Dims& dims) {
  if (dims.empty() || shape.empty()) {
    std::ranges::fill(shape, 1);
  } else {
    for (const int64_t dim : dims) shape[internal::wrap_dim("reduce", dim, shape.size())] = 1;
  }
  return shape;
}

Variable record_extreme(std::string name, const Tensor& result, const Variable& x,
                        const Dims& dims) {
  return record(std::move(name), result, {x}, {x.value(), result},
                [dims](const Context& context) -> Gradients {
                  const Tensor& input = context.saved(0);
                  const Shape kept = kept_shape(input.shape(), dims);
                  const Tensor is_extreme = equal(input, context.saved(1).reshape(kept));
                  return {context.grad().reshape(kept) / sum(is_extreme, dims, true) * is_extreme};
                });
}

}  // namespace

Variable sum(const Variable& x, const Dims& dims, bool keep_dims) {
  return record("sum", sum(x.value(), dims, keep_dims), {x}, {},
                [shape = x.shape(), dims](const Context& context) -> Gradients {
                  return {context.grad().reshape(kept_shape(shape, dims)).expand(shape)};
                });
}

Variable mean(const Variable& x, const Dims& dims, bool keep_dims) {
  return record("mean", mean(x.value(), dims, keep_dims), {x}, {},
                [shape = x.shape(), dims](const Context& context) -> Gradients {
                  const Shape kept = kept_shape(shape, dims);
                  const int64_t count = shape.numel() / std::max<int64_t>(kept.numel(), 1);
                  return {(context.grad().reshape(kept) / count).expand(shape)};
                });
}

Variable max(const Variable& x, const Dims& dims, bool keep_dims) {
  return record_extreme("max", max(x.value(), dims, keep_dims), x, dims);
}

Variable min(const Variable& x, const Dims& dims, bool keep_dims) {
  return record_extreme("min", min(x.value(), dims, keep_dims), x, dims);
}

Variable softmax(const Variable& x, int dim) {
  const Tensor result = softmax(x.value(), dim);
  return record("softmax", result, {x}, {result}, [dim](const Context& context) -> Gradients {
    const Tensor& y = context.saved(0);
    return {y * (context.grad() - sum(context.grad() * y, {dim}, true))};
  });
}

Variable log_softmax(const Variable& x, int dim) {
  const Tensor result = log_softmax(x.value(), dim);
  return record("log_softmax", result, {x}, {result}, [dim](const Context& context) -> Gradients {
    return {context.grad() - exp(context.saved(0)) * sum(context.grad(), {dim}, true)};
  });
}

}  // namespace lockstep
