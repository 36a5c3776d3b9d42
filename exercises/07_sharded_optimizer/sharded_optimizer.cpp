// Exercise 7. A sharded optimiser. The task is in README.md, beside this file.

#include "course.h"

namespace course {
namespace {

class ShardedOptimizer final : public nn::Optimizer {
 public:
  ShardedOptimizer(const std::vector<Variable>& parameters, dist::ProcessGroup& group,
                   const MakeOptimizer& make_optimizer)
      : Optimizer(parameters, 0) {
    todo();
  }

  void step() override { todo(); }
};

}  // namespace

std::unique_ptr<nn::Optimizer> make_sharded_optimizer(const std::vector<Variable>& parameters,
                                                      dist::ProcessGroup& group,
                                                      const MakeOptimizer& make_optimizer) {
  return std::make_unique<ShardedOptimizer>(parameters, group, make_optimizer);
}

}  // namespace course
