#include "cpu/strided_loop.h"

#include <algorithm>

#include "lockstep/internal/layout.h"

#include "cpu/parallel.h"

namespace lockstep::cpu {
namespace {

using internal::TensorAccess;

class StridedLoop {
 public:
  StridedLoop(Tensor& out, std::initializer_list<Tensor> inputs)
      : axes_(internal::merge_axes(out, inputs)) {
    const auto add_operand = [&](const Tensor& tensor) {
      element_bytes_[operands_] = static_cast<int64_t>(size_of(tensor.dtype()));
      origins_[operands_++] = const_cast<std::byte*>(TensorAccess::bytes(tensor));
    };
    TensorAccess::mutable_bytes(out);
    add_operand(out);
    for (const Tensor& input : inputs) add_operand(input);
  }

  /// Visits a range of the elements, counted in the memory order of the result.
  void visit(Range range, const std::function<void(const Run&)>& body) const {
    const auto& [axis_count, axes] = axes_;
    std::array<int64_t, Shape::max_size> index{};
    int64_t rest = range.begin;
    for (int axis = 0; axis < axis_count; ++axis) {
      index[axis] = rest % axes[axis].size;
      rest /= axes[axis].size;
    }
    for (int64_t left = range.size(); left > 0;) {
      Run run{origins_, axes[0].steps, std::min(left, axes[0].size - index[0])};
      for (int i = 0; i < operands_; ++i) {
        for (int axis = 0; axis < axis_count; ++axis) {
          run.addresses[i] += index[axis] * axes[axis].steps[i] * element_bytes_[i];
        }
      }
      body(run);
      left -= run.count;
      index[0] = 0;
      for (int axis = 1; axis < axis_count && ++index[axis] == axes[axis].size; ++axis) {
        index[axis] = 0;
      }
    }
  }

 private:
  internal::Axes axes_;
  int operands_ = 0;
  std::array<std::byte*, Run::max_operands> origins_{};
  std::array<int64_t, Run::max_operands> element_bytes_{};
};

}  // namespace

void for_each_run(Tensor& out, std::initializer_list<Tensor> inputs,
                  const std::function<void(const Run&)>& body) {
  const StridedLoop loop(out, inputs);
  parallel_for(Pieces(out.numel(), elements_per_task),
               [&](Range range) { loop.visit(range, body); });
}

}  // namespace lockstep::cpu
