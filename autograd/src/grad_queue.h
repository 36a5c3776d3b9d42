#pragma once

#include <cstddef>
#include <vector>

#include "lockstep/internal/training_ops.h"

#include "graph.h"

namespace lockstep::autograd::internal {

/// Gradients on their way into leaves. A GPU converts, copies and adds many of them in one launch,
/// so they wait here until someone may look.
class GradQueue {
 public:
  /// As Leaf::accumulate(), but perhaps not before flush(). A leaf may come once between flushes.
  void accumulate(Leaf& leaf, const Tensor& addend);
  void flush();

 private:
  std::vector<lockstep::internal::Conversion> writes_;
  size_t bytes_ = 0;
};

}  // namespace lockstep::autograd::internal
