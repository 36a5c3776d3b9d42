#include "axes.h"

#include <algorithm>

#include "lockstep/internal/layout.h"

namespace lockstep::internal {
namespace {

/// Lengthens the previous axis instead, if every operand carries on evenly from it.
void add_axis(Axes& axes, const Axes::Axis& axis) {
  if (axes.count > 0) {
    Axes::Axis& previous = axes.innermost_first[axes.count - 1];
    const auto carries_on = [&](int64_t step, int64_t inner) {
      return step == inner * previous.size;
    };
    if (std::ranges::equal(axis.steps, previous.steps, carries_on)) {
      previous.size *= axis.size;
      return;
    }
  }
  axes.innermost_first[axes.count++] = axis;
}

}  // namespace

Axes merge_axes(const Tensor& out, std::initializer_list<Tensor> inputs) {
  std::array<Strides, Axes::max_operands> strides{out.strides()};
  int operands = 1;
  for (const Tensor& input : inputs) strides[operands++] = input.expand(out.shape()).strides();

  Axes axes;
  const Dims order = memory_order(out);
  for (int place = order.size() - 1; place >= 0; --place) {
    const auto dim = static_cast<int>(order[place]);
    Axes::Axis axis{.size = out.shape()[dim]};
    for (int i = 0; i < operands; ++i) axis.steps[i] = strides[i][dim];
    if (axis.size > 1) add_axis(axes, axis);
  }
  axes.count = std::max(axes.count, 1);
  return axes;
}

}  // namespace lockstep::internal
