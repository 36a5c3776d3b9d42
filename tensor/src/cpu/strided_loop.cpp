#include "cpu/strided_loop.h"

#include <algorithm>

#include "lockstep/internal/layout.h"

#include "cpu/parallel.h"

namespace lockstep::cpu {
namespace {

using internal::TensorAccess;
using PerOperand = std::array<int64_t, Run::max_operands>;

class StridedLoop {
 public:
  StridedLoop(Tensor& out, std::initializer_list<Tensor> inputs) {
    std::array<Strides, Run::max_operands> strides;
    const auto add_operand = [&](const Tensor& tensor) {
      strides[operands_] = tensor.expand(out.shape()).strides();
      element_bytes_[operands_] = static_cast<int64_t>(size_of(tensor.dtype()));
      origins_[operands_++] = const_cast<std::byte*>(TensorAccess::bytes(tensor));
    };
    TensorAccess::mutable_bytes(out);
    add_operand(out);
    for (const Tensor& input : inputs) add_operand(input);

    const Dims order = internal::memory_order(out);
    for (int place = order.size() - 1; place >= 0; --place) {
      const auto dim = static_cast<int>(order[place]);
      Axis axis{.size = out.shape()[dim]};
      for (int i = 0; i < operands_; ++i) axis.steps[i] = strides[i][dim];
      if (axis.size > 1) add_axis(axis);
    }
    axis_count_ = std::max(axis_count_, 1);
  }

  /// Visits a range of the elements, counted in the memory order of the result.
  void visit(Range range, const std::function<void(const Run&)>& body) const {
    std::array<int64_t, Shape::max_size> index{};
    int64_t rest = range.begin;
    for (int axis = 0; axis < axis_count_; ++axis) {
      index[axis] = rest % axes_[axis].size;
      rest /= axes_[axis].size;
    }
    for (int64_t left = range.size(); left > 0;) {
      Run run{origins_, axes_[0].steps, std::min(left, axes_[0].size - index[0])};
      for (int i = 0; i < operands_; ++i) {
        for (int axis = 0; axis < axis_count_; ++axis) {
          run.addresses[i] += index[axis] * axes_[axis].steps[i] * element_bytes_[i];
        }
      }
      body(run);
      left -= run.count;
      index[0] = 0;
      for (int axis = 1; axis < axis_count_ && ++index[axis] == axes_[axis].size; ++axis) {
        index[axis] = 0;
      }
    }
  }

 private:
  struct Axis {
    int64_t size = 1;
    PerOperand steps{};
  };

  /// Lengthens the previous axis instead, if every operand carries on evenly from it.
  void add_axis(const Axis& axis) {
    bool continues = axis_count_ > 0;
    for (int i = 0; continues && i < operands_; ++i) {
      const Axis& previous = axes_[axis_count_ - 1];
      continues = axis.steps[i] == previous.steps[i] * previous.size;
    }
    if (continues) {
      axes_[axis_count_ - 1].size *= axis.size;
    } else {
      axes_[axis_count_++] = axis;
    }
  }

  int operands_ = 0;
  std::array<std::byte*, Run::max_operands> origins_{};
  PerOperand element_bytes_{};
  int axis_count_ = 0;
  std::array<Axis, Shape::max_size> axes_{};  // Fastest first.
};

}  // namespace

void for_each_run(Tensor& out, std::initializer_list<Tensor> inputs,
                  const std::function<void(const Run&)>& body) {
  const StridedLoop loop(out, inputs);
  parallel_for(Pieces(out.numel(), elements_per_task),
               [&](Range range) { loop.visit(range, body); });
}

}  // namespace lockstep::cpu
