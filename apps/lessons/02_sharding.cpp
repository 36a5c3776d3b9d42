// Lesson 2. DDP averages gradients, but does not divide the data. That is the sampler's job, and
// there are two quiet ways to get it wrong.

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t samples = 10;
constexpr int64_t batch_size = 2;
constexpr int ranks = 3;

/// Made-up points in the plane. The label says which coordinate is larger.
data::TensorDataset make_points() {
  Rng rng(1);
  const Tensor points = randn({samples, 2}, rng);
  return {points, argmax(points, 1)};
}

/// Trains for an epoch, and prints what each rank read and where that led.
void train(dist::ProcessGroup& group, const data::Sampler& sampler) {
  const data::TensorDataset points = make_points();
  data::Loader loader(points, sampler, {.batch_size = batch_size});
  Rng rng(0);
  nn::Linear model({.in = 2, .out = 2}, rng);
  dist::DistributedDataParallel ddp(model, group);
  nn::Sgd sgd(model.parameters(), {.lr = 0.5});

  std::string batches;
  Tensor reads = Tensor::zeros({samples});
  for (const data::Batch& batch : loader.epoch(0)) {
    sgd.zero_grad();
    nn::cross_entropy(ddp(batch.images), batch.labels).backward();
    sgd.step();

    batches += fmt::format("[{}]", fmt::join(batch.indices, " "));
    for (const int64_t index : batch.indices) reads.select(0, index) += 1;
  }

  group.all_reduce(reads).wait();
  lesson::print_each(group, batches);
  lesson::print_once(group, "  reads of each sample: {}\n", fmt::join(reads.to_vector(), " "));
  lesson::print_once(group, "  weights after {} steps: {:.3f}\n", loader.batches(),
                     fmt::join(model.weight().value().to_vector(), " "));
}

/// This sampler knows nothing of the ranks, like that of a program written for one process.
void read_everything(dist::ProcessGroup& group) {
  const data::DistributedSampler everything(samples);
  train(group, everything);
}

/// All ranks shuffle alike, and then each takes every third sample.
void read_a_shard(dist::ProcessGroup& group) {
  const data::DistributedSampler shard(samples, {.rank = group.rank(), .world_size = group.size()});
  train(group, shard);
}

/// The shuffle is a function of the epoch's number, so that the ranks agree without talking.
void show_epochs(bool tells_the_epoch) {
  const data::DistributedSampler shard(samples, {.rank = 0, .world_size = ranks});
  for (int epoch = 0; epoch < 3; ++epoch) {
    const std::vector<int64_t> indices = shard.indices(tells_the_epoch ? epoch : 0);
    fmt::print("  epoch {}  {}\n", epoch, fmt::join(indices, " "));
  }
}

}  // namespace

const char* const lesson::summary = "Lesson 2: which samples each rank gets.";

void lesson::teach() {
  fmt::print("One process\n");
  on_ranks(1, read_everything);
  fmt::print("\n{} ranks, no sharding\n", ranks);
  on_ranks(ranks, read_everything);
  fmt::print("\n{} ranks, a shard each\n", ranks);
  on_ranks(ranks, read_a_shard);

  fmt::print("\nRank 0's samples, if the sampler is not told the epoch\n");
  show_epochs(false);
  fmt::print("\nRank 0's samples, if it is\n");
  show_epochs(true);
}
