// Lesson 7. A collective ends only when every rank has called it. Here are two innocent-looking
// ways to leave a rank waiting, what the engine says about each, and the cures.

#include <array>

#include "lockstep/data/loader.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/optimizers.h"

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t samples = 5;
constexpr int64_t batch_size = 2;
constexpr int ranks = 2;

/// Writes down each call that a rank makes, and passes it on.
class Diary final : public dist::ProcessGroup {
 public:
  explicit Diary(dist::ProcessGroup& group) : ProcessGroup(group.membership()), group_(group) {}

  dist::Work start(const dist::Operation& operation) override {
    if (operation.kind == dist::Operation::Kind::barrier) {
      calls.emplace_back("barrier");
    } else if (operation.tensor.dtype() == DType::float32) {  // Not DDP's flags of used parameters.
      calls.emplace_back(operation.tensor.numel() == 1 ? "loss" : "gradients");
    }
    return group_.start(operation);
  }

  std::vector<std::string> calls;

 private:
  dist::ProcessGroup& group_;
};

struct Mistakes {
  bool uneven_batches = false;
  bool skipped_collective = false;
};

void train(Diary& group, const Mistakes& mistakes) {
  Rng rng(0);
  const Tensor points = randn({samples, 2}, rng);
  const data::TensorDataset dataset(points, argmax(points, 1));
  nn::Linear model({.in = 2, .out = 2}, rng);
  dist::DistributedDataParallel ddp(model, group);
  nn::Sgd sgd(model.parameters());
  group.calls.clear();  // Those of the constructor are not the point here.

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
  std::array<std::string, ranks> calls;
  std::array<std::string, ranks> outcomes;
  lesson::on_ranks(ranks, [&](dist::ProcessGroup& group) {
    Diary diary(group);
    try {
      train(diary, mistakes);
      outcomes[group.rank()] = "finished";
    } catch (const Error& error) {
      outcomes[group.rank()] = error.what();
    }
    calls[group.rank()] = fmt::format("{}", fmt::join(diary.calls, ", "));
  });

  fmt::print("{}\n", title);
  for (int rank = 0; rank < ranks; ++rank) fmt::print("  rank {} calls  {}\n", rank, calls[rank]);
  for (int rank = 0; rank < ranks; ++rank) fmt::print("  rank {}: {}\n", rank, outcomes[rank]);
}

void teach() {
  attempt("Uneven batches", {.uneven_batches = true});
  attempt("\nA skipped collective", {.skipped_collective = true});
  attempt("\nBoth cured", {});
}

}  // namespace

int main(int argc, char** argv) {
  return lesson::run(argc, argv, "Lesson 7: why jobs hang, and what the engine says.", teach);
}
