// Lesson 8. The same global batch on more ranks gives the same gradient on paper, but not in
// floating point. Virtual ranks fix the order of the sums, and with it every bit.

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t global_batch = 24;
constexpr int64_t features = 10;
constexpr int steps = 50;
constexpr int most_ranks = 4;

/// Each addition rounds, so the brackets matter.
void add_three_numbers() {
  const Tensor a = Tensor::full({}, 1e8);
  const Tensor b = Tensor::full({}, -1e8);
  const Tensor c = Tensor::full({}, 1);
  fmt::print("In float32, with a = {}, b = {} and c = {}\n", a.item(), b.item(), c.item());
  fmt::print("  (a + b) + c = {}\n", ((a + b) + c).item());
  fmt::print("  a + (b + c) = {}\n", (a + (b + c)).item());
}

/// Cuts each global batch into `shards`, of which a rank runs one or several. Returns all weights.
Tensor train(dist::ProcessGroup& group, int shards) {
  Rng rng(0);
  nn::Sequential model{nn::Linear({.in = features, .out = 32}, rng), nn::Relu(),
                       nn::Linear({.in = 32, .out = features}, rng)};
  dist::DistributedDataParallel ddp(model, group, {.virtual_ranks = shards});
  nn::Sgd sgd(model.parameters(), {.lr = 0.1, .momentum = 0.9});

  for (int step = 0; step < steps; ++step) {
    // The global batch is the same in every run. The task is to find each row's largest number.
    const Tensor batch = randn({global_batch, features}, rng);
    sgd.zero_grad();
    for (const int shard : ddp.own_virtual_ranks()) {
      const Tensor inputs = batch.reshape({shards, -1, features}).select(0, shard);
      nn::cross_entropy(ddp(inputs), argmax(inputs, 1)).backward();
    }
    sgd.step();
  }

  std::vector<Tensor> weights;
  for (const Variable& parameter : model.parameters()) {
    weights.push_back(parameter.value().flatten());
  }
  return cat(weights);
}

Tensor weights_from(int ranks, int shards) {
  Tensor weights;
  lesson::on_ranks(ranks, [&](dist::ProcessGroup& group) {
    const Tensor own = train(group, shards);
    if (group.rank() == 0) weights = own;
  });
  return weights;
}

/// Trains on 1, 2, ... ranks, and compares each run's weights with those of the first.
void compare(std::optional<int> virtual_ranks) {
  fmt::print("  ranks  shards  weights' hash  largest difference from 1 rank\n");
  Tensor first;
  for (int ranks = 1; ranks <= most_ranks; ++ranks) {
    const int shards = virtual_ranks.value_or(ranks);
    const Tensor weights = weights_from(ranks, shards);
    if (ranks == 1) first = weights;
    fmt::print("  {:5}  {:6}  {:>13}  {:.2g}\n", ranks, shards, lesson::hash_of(weights),
               max(abs(weights - first)).item());
  }
}

}  // namespace

const char* const lesson::summary =
    "Lesson 8: why more ranks change the bits, and how to stop that.";

void lesson::teach() {
  add_three_numbers();

  fmt::print("\n{} steps with a global batch of {}, and a shard for each rank\n", steps,
             global_batch);
  compare(std::nullopt);

  fmt::print("\nThe same, with {} virtual ranks\n", most_ranks);
  compare(most_ranks);
}
