#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/layout.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using autograd::record;

namespace {

/// The same elements in the same order, in another shape.
Variable record_reshape(const char* name, const Tensor& result, const Variable& x) {
  return record(name, result, {x}, {}, [shape = x.shape()](const Context& context) -> Gradients {
    return {context.grad().reshape(shape)};
  });
}

/// A part of `x`, which `take` cuts from any tensor of its shape.
template <typename Take>
Variable record_part(const char* name, const Variable& x, Take take) {
  return record(name, take(x.value()), {x}, {},
                [take, shape = x.shape(),
                 order = internal::memory_order(x.value())](const Context& context) -> Gradients {
                  const Tensor& grad = context.grad();
                  Tensor whole =
                      internal::empty_in_order(shape, order, grad.dtype(), grad.device());
                  take(whole.fill(0)).copy_from(grad);
                  return {whole};
                });
}

/// The engine itself undoes broadcasting and conversion.
Gradients pass_through(const Context& context) {
  return {context.grad()};
}

}  // namespace

Variable Variable::reshape(const Shape& shape) const {
  return record_reshape("reshape", value().reshape(shape), *this);
}

Variable Variable::flatten(int first_dim) const {
  return record_reshape("flatten", value().flatten(first_dim), *this);
}

Variable Variable::squeeze(int dim) const {
  return record_reshape("squeeze", value().squeeze(dim), *this);
}

Variable Variable::unsqueeze(int dim) const {
  return record_reshape("unsqueeze", value().unsqueeze(dim), *this);
}

Variable Variable::permute(const Dims& order) const {
  return record("permute", value().permute(order), {*this}, {},
                [order](const Context& context) -> Gradients {
                  return {context.grad().permute(internal::inverse_permutation(order))};
                });
}

Variable Variable::transpose(int dim_a, int dim_b) const {
  return record("transpose", value().transpose(dim_a, dim_b), {*this}, {},
                [dim_a, dim_b](const Context& context) -> Gradients {
                  return {context.grad().transpose(dim_a, dim_b)};
                });
}

Variable Variable::slice(int dim, int64_t start, int64_t end, int64_t step) const {
  return record_part("slice", *this,
                     [=](const Tensor& x) { return x.slice(dim, start, end, step); });
}

Variable Variable::select(int dim, int64_t index) const {
  return record_part("select", *this, [=](const Tensor& x) { return x.select(dim, index); });
}

Variable Variable::expand(const Shape& shape) const {
  return record("expand", value().expand(shape), {*this}, {}, pass_through);
}

Variable Variable::to(DType dtype) const {
  if (dtype == value().dtype()) return *this;
  return record("to", value().to(dtype), {*this}, {}, pass_through);
}

Variable Variable::to(Device device) const {
  if (device == value().device()) return *this;
  return record("to", value().to(device), {*this}, {},
                [origin = value().device()](const Context& context) -> Gradients {
                  return {context.grad().to(origin)};
                });
}

Variable cat(const std::vector<Variable>& variables, int dim) {
  std::vector<Tensor> values;
  values.reserve(variables.size());
  for (const Variable& variable : variables) values.push_back(variable.value());
  const Tensor result = cat(values, dim);

  std::vector<int64_t> bounds = {0};
  for (const Tensor& value : values) bounds.push_back(bounds.back() + value.size(dim));
  return record("cat", result, variables, {}, [bounds, dim](const Context& context) {
    Gradients grads;
    for (size_t i = 1; i < bounds.size(); ++i) {
      grads.push_back(context.grad().slice(dim, bounds[i - 1], bounds[i]));
    }
    return grads;
  });
}

Variable cat(std::initializer_list<Variable> variables, int dim) {
  return cat(std::vector<Variable>(variables), dim);
}

}  // namespace lockstep
