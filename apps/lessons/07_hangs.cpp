// Lesson 7. A collective ends only when every rank has called it. Here are two innocent-looking
// ways to leave a rank waiting, what the engine says about each, and the cures.

#include <array>

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t samples = 5;
constexpr int64_t batch_size = 2;
constexpr int ranks = 2;

struct Mistakes {
  bool uneven_batches = false;
  bool skipped_collective = false;
};

/// Writes down in `calls` each collective that the rank makes.
void train(dist::ProcessGroup& real_group, const Mistakes& mistakes,
           std::vector<std::string>& calls) {
  lesson::ObservedGroup group(real_group, [&](const dist::Operation& operation) {
    if (operation.kind == dist::Operation::Kind::barrier) {
      calls.emplace_back("barrier");
    } else {
      calls.emplace_back(operation.tensor.numel() == 1 ? "loss" : "gradients");
    }
  });
  Rng rng(0);
  const Tensor points = randn({samples, 2}, rng);
  const data::TensorDataset dataset(points, argmax(points, 1));
  nn::Linear model({.in = 2, .out = 2}, rng);
  dist::DistributedDataParallel ddp(model, group);
  nn::Sgd sgd(model.parameters());
  calls.clear();  // Those of the constructor are not the point here.

  // One sampler deals out each sample once: two batches for rank 0, but only one for rank 1.
  // The other repeats a sample to even them out.
  const data::ValidationSampler uneven(
      samples, {.batch_size = batch_size, .rank = group.rank(), .world_size = ranks});
  const data::DistributedSampler padded(samples, {.rank = group.rank(), .world_size = ranks});
  const data::Sampler* sampler = &padded;
  if (mistakes.uneven_batches) sampler = &uneven;
  data::Loader loader(dataset, *sampler, {.batch_size = batch_size});

  for (const auto& [images, labels] : loader.epoch(0)) {
    sgd.zero_grad();
    const Variable loss = nn::cross_entropy(ddp(images), labels);
    loss.backward();  // A collective, though it does not look like one.
    sgd.step();

    // Only rank 0 would print the mean loss, but all ranks must help to compute it.
    if (group.rank() == 0 || !mistakes.skipped_collective) {
      group.all_reduce(loss.value(), dist::ReduceOp::average).wait();
    }
  }
  group.barrier().wait();  // As before saving a checkpoint.
}

void attempt(const char* title, const Mistakes& mistakes) {
  // A group that has failed carries no more messages. But these ranks are threads.
  std::array<std::vector<std::string>, ranks> calls;
  std::array<std::string, ranks> outcomes;
  lesson::on_ranks(ranks, [&](dist::ProcessGroup& group) {
    try {
      train(group, mistakes, calls[group.rank()]);
      outcomes[group.rank()] = "finished";
    } catch (const Error& error) {
      outcomes[group.rank()] = error.what();
    }
  });

  fmt::print("{}\n", title);
  for (int rank = 0; rank < ranks; ++rank)
    fmt::print("  rank {} calls  {}\n", rank, fmt::join(calls[rank], ", "));
  for (int rank = 0; rank < ranks; ++rank) fmt::print("  rank {}: {}\n", rank, outcomes[rank]);
}

}  // namespace

const char* const lesson::summary = "Lesson 7: why jobs hang, and what the engine says.";

void lesson::teach() {
  attempt("Uneven batches", {.uneven_batches = true});
  attempt("\nA skipped collective", {.skipped_collective = true});
  attempt("\nBoth cured", {});
}
