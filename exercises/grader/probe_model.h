#pragma once

#include <functional>
#include <string>
#include <vector>

#include "grader.h"

namespace grader {

/// Which of the trainable parameters a rank's forward pass uses.
enum class Usage {
  all,
  /// Odd ranks use them from the last to the first.
  in_other_order,
  /// From the second step on, no rank uses scale, and odd ranks do not use hidden_weight.
  not_all,
};

/// A model whose gradients the grader chooses, and whose backward pass it can watch. It has a
/// channels-last parameter, a scalar one, a frozen one and a buffer. Its 397 trainable elements
/// divide among no number of ranks.
class ProbeModel final : public nn::Module {
 public:
  explicit ProbeModel(uint64_t seed);

  std::vector<nn::NamedVariable> trainable() const;
  std::string name_of(const Variable& parameter) const;

  /// What backward() adds to a parameter's gradient. Undefined if it does not use it.
  static Tensor gradient(const nn::NamedVariable& parameter, int rank, int step,
                         Usage usage = Usage::all);

  /// A forward and a backward pass, in which each parameter is a layer. `before_layer` gets its
  /// name just before its gradient is computed.
  void backward(int rank, int step, Usage usage = Usage::all,
                const std::function<void(const std::string&)>& before_layer = {}) const;

  void zero_grad() const;
};

}  // namespace grader
