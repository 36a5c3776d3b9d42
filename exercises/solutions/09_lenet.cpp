// A solution of exercise 9. It is the loop of one process, with a part of yours in each place.

#include "course.h"

namespace course {

CommHook make_ring_hook(dist::ProcessGroup& group) {
  return [&group](int /*index*/, Tensor flat) {
    ring_all_reduce(flat, group);
    flat /= group.size();
    return dist::Work();  // The ring has done its own waiting, so nothing overlaps.
  };
}

Score train(nn::Module& model, const data::TensorDataset& training, const data::TensorDataset& test,
            dist::ProcessGroup& group, const CommHook& hook, const TrainOptions& options) {
  const auto sampler = make_sampler(
      training.size(), {.rank = group.rank(), .world_size = group.size(), .seed = options.seed});
  data::Loader loader(training, *sampler, {.batch_size = options.batch_size});

  const MakeOptimizer make_adam = [&](std::vector<Variable> parameters) {
    return std::make_unique<nn::Adam>(std::move(parameters), nn::AdamOptions{.lr = options.lr});
  };
  // In this order: the optimiser copies its shard, which must already hold rank 0's weights.
  const auto parallel = make_data_parallel(model, group, options.bucket_bytes, hook);
  const auto optimizer = make_sharded_optimizer(model.parameters(), group, make_adam);

  for (int64_t epoch = 0; epoch < options.epochs; ++epoch) {
    for (const auto& [images, labels] : loader.epoch(epoch)) {
      optimizer->zero_grad();
      nn::cross_entropy(model(images), labels).backward();
      parallel->finish_backward();
      optimizer->step();
    }
  }
  return validate(model, test, options.batch_size, group);
}

}  // namespace course
