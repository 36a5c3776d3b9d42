// A solution of exercise 7. All parameters make one long vector, and each rank steps a slice of it.

#include "course.h"

namespace course {
namespace {

class ShardedOptimizer final : public nn::Optimizer {
 public:
  ShardedOptimizer(const std::vector<Variable>& parameters, dist::ProcessGroup& group,
                   const MakeOptimizer& make_optimizer)
      : Optimizer(parameters, 0), group_(group) {
    std::vector<Tensor> values;
    values.reserve(parameters.size());
    for (const Variable& parameter : parameters) values.push_back(parameter.value().reshape({-1}));
    shard_ = Variable::parameter(shard_of(cat(values)));
    inner_ = make_optimizer({shard_});
    set_lr(inner_->lr());
    pass_lr_to(*inner_);
  }

  void step() override {
    shard_.set_grad(shard_of(flatten_gradients(parameters())));
    inner_->step();

    const Tensor shards = Tensor::empty({group_.size(), shard_.size(0)});
    group_.all_gather(shards, shard_.value()).wait();
    const Tensor flat = shards.reshape({-1});
    int64_t begin = 0;
    for (const Variable& parameter : parameters()) {
      const Tensor piece = flat.slice(0, begin, begin + parameter.value().numel());
      parameter.value().copy_from(piece.reshape(parameter.shape()));
      begin += piece.numel();
    }
  }

 private:
  /// A copy of this rank's slice. Zeros fill up the last ones, as all_gather needs equal lengths.
  Tensor shard_of(const Tensor& flat) const {
    const int64_t length = (flat.numel() + group_.size() - 1) / group_.size();
    const Tensor own = flat.slice(0, group_.rank() * length, (group_.rank() + 1) * length);
    Tensor shard = Tensor::zeros({length});
    shard.slice(0, 0, own.numel()).copy_from(own);
    return shard;
  }

  dist::ProcessGroup& group_;
  Variable shard_;
  std::unique_ptr<nn::Optimizer> inner_;  ///< It knows only the shard, so its state is as small.
};

}  // namespace

std::unique_ptr<nn::Optimizer> make_sharded_optimizer(const std::vector<Variable>& parameters,
                                                      dist::ProcessGroup& group,
                                                      const MakeOptimizer& make_optimizer) {
  return std::make_unique<ShardedOptimizer>(parameters, group, make_optimizer);
}

}  // namespace course
