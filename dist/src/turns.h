#pragma once

#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/module.h"

#include "tree.h"

namespace lockstep::dist::internal {

/// Which virtual rank a process is playing. With as many of them as ranks, it is always its own.
class Turns {
 public:
  Turns(const nn::Module& module, const Membership& self, int virtual_ranks);

  RankRange own() const { return own_; }
  int virtual_ranks() const { return virtual_ranks_; }
  /// Whether any process plays more than one.
  bool are_shared() const { return are_shared_; }
  bool is_last() const { return current_ + 1 == own_.end; }

  /// A sum of the gradients of earlier turns, which waits for its sibling in the tree.
  struct Sum {
    RankRange ranks;
    Tensor grads;
  };

  /// Adds this turn's `grads` to `earlier` as far as the tree allows. In the last turn the newest
  /// sum ends up in `grads`, and else in `earlier`.
  void fold(Tensor grads, std::vector<Sum>& earlier) const;

  /// Ends a turn. After the last, it undoes what all but the first did to the module's buffers.
  void advance();

 private:
  RankRange own_;
  int virtual_ranks_;
  bool are_shared_;
  int current_;
  std::vector<Tensor> buffers_;
  std::vector<Tensor> buffers_after_first_;
};

}  // namespace lockstep::dist::internal
