#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/optimizers.h"

namespace lockstep::dist {

/// Shards an optimiser's state over the ranks (ZeRO stage 1), and keeps its bits:
///
///     dist::ZeroRedundancyOptimizer adamw({{model.parameters()}}, group, [](const auto& shard) {
///       return std::make_unique<nn::AdamW>(shard);
///     });
///
/// Each rank updates an equal range of all the parameters' elements, and then gathers the rest. So
/// the optimiser must treat each element by itself, unless its needs_whole() says otherwise: such a
/// parameter goes to one rank. All ranks must have the same gradients, as DistributedDataParallel
/// leaves them.
class ZeroRedundancyOptimizer final : public nn::Optimizer {
 public:
  using Factory =
      std::function<std::unique_ptr<nn::Optimizer>(const std::vector<nn::ParameterGroup>&)>;

  /// `make` is called twice. The first optimiser is only asked what it needs whole. The second gets
  /// the groups with each parameter replaced by a view of this rank's part: a vector, often empty,
  /// or the whole. The process group must outlive this object.
  ZeroRedundancyOptimizer(std::vector<nn::ParameterGroup> groups, ProcessGroup& group,
                          const Factory& make);

  // These three are collectives.
  void step() override;
  void step_unless(const Tensor& skip) override;
  /// Every rank gets a copy, on the CPU, of all that the optimiser would have without sharding.
  StateDict state_dict() const override;

  /// Takes the whole state, from any world size or from a plain optimiser, and keeps its part.
  void load_state_dict(const StateDict& state) override;

  /// What `make` returned. Its state is all that this rank keeps.
  const nn::Optimizer& local_optimizer() const { return *local_; }

 private:
  /// Parameters that lie end to end, and are cut into a range for each rank.
  struct Partition {
    std::vector<size_t> parameters{};
    std::vector<int64_t> offsets{};
    int64_t per_rank = 0;
  };
  /// Elements of one parameter, in the order of memory.
  struct Shard {
    int64_t first = 0;
    int64_t count = 0;
    bool keeps_shape = false;
  };

  void cut_into_ranges(const std::vector<size_t>& members);
  void deal_whole(std::vector<size_t> members);
  Tensor own_part(const Tensor& whole, size_t parameter) const;
  void pass_gradients();
  void gather_parameters() const;
  void gather(const Partition& partition, const std::vector<Tensor>& wholes) const;

  ProcessGroup& group_;
  std::vector<Partition> partitions_;
  std::vector<Shard> shards_;  ///< This rank's, by parameter.
  std::unique_ptr<nn::Optimizer> local_;
};

}  // namespace lockstep::dist
