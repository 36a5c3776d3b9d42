#include "lockstep/autograd/indexing.h"

#include "lockstep/autograd/function.h"
#include "lockstep/internal/indexing_ops.h"
#include "lockstep/internal/layout.h"

namespace lockstep {
namespace {

Variable record_gather(const char* name, const Tensor& result, const Variable& x, int dim,
                       const Tensor& index) {
  return autograd::record(
      name, result, {x}, {index},
      [dim, shape = x.shape(), order = internal::memory_order(x.value())](
          const autograd::Context& context) -> autograd::Gradients {
        const Tensor& grad = context.grad();
        Tensor sums = internal::empty_in_order(shape, order, grad.dtype(), grad.device());
        internal::scatter_add_in_place(sums.fill(0), dim, context.saved(0), grad);
        return {sums};
      });
}

}  // namespace

Variable gather(const Variable& x, int dim, const Tensor& index) {
  return record_gather("gather", gather(x.value(), dim, index), x, dim, index);
}

Variable index_select(const Variable& x, int dim, const Tensor& index) {
  const Tensor result = index_select(x.value(), dim, index);
  return record_gather("index_select", result, x, dim,
                       internal::index_for_slices(x.shape(), dim, index));
}

Variable scatter_add(const Variable& x, int dim, const Tensor& index, const Variable& source) {
  const Tensor result = scatter_add(x.value(), dim, index, source.value());
  return autograd::record(
      "scatter_add", result, {x, source}, {index},
      [dim, shape = source.shape()](const autograd::Context& context) -> autograd::Gradients {
        if (!context.needs(1)) return {context.grad(), {}};
        const Tensor used = gather(context.grad(), dim, context.saved(0));
        if (used.shape() == shape) return {context.grad(), used};
        const Tensor whole = Tensor::zeros(shape, {used.dtype(), used.device()});
        internal::leading_part(whole, used.shape()).copy_from(used);
        return {context.grad(), whole};
      });
}

Variable flip(const Variable& x, const Dims& dims) {
  return autograd::record("flip", flip(x.value(), dims), {x}, {},
                          [dims](const autograd::Context& context) -> autograd::Gradients {
                            return {flip(context.grad(), dims)};
                          });
}

}  // namespace lockstep
