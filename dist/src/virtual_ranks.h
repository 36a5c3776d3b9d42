#pragma once

#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/module.h"

#include "tree.h"

namespace lockstep::dist::internal {

/// Lets a process's virtual ranks use its one module, each as if it were alone with it. With as
/// many virtual ranks as ranks, this does nothing.
class VirtualRanks {
 public:
  VirtualRanks(const nn::Module& module, const Membership& self, int count);
  VirtualRanks(const VirtualRanks&) = delete;
  VirtualRanks& operator=(const VirtualRanks&) = delete;
  ~VirtualRanks() = default;

  /// Whether any process runs more than one.
  bool outnumber_ranks() const { return outnumber_ranks_; }
  RankRange own() const { return own_; }
  int current() const { return current_; }
  bool is_first() const { return current_ == own_.begin; }
  bool is_last() const { return current_ + 1 == own_.end; }

  /// Each real rank would add to the gradients of the step before, but here only the first could.
  void require_no_old_grads() const;

  /// Goes on to the next virtual rank, which starts without gradients. After the last, it undoes
  /// what all but the first did to the module's buffers.
  void advance();
  /// Goes back to the first, after a step of which nothing ran.
  void restart();

 private:
  struct Parameter {
    Variable variable;
    bool is_grad_new = false;  ///< Whether a backward pass has reached it in this step.
    HookHandle hook{};
  };

  RankRange own_;
  bool outnumber_ranks_;
  int current_;
  std::vector<Parameter> parameters_;
  std::vector<Tensor> buffers_;
  std::vector<Tensor> buffers_after_first_;
};

}  // namespace lockstep::dist::internal
