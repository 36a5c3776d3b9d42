// Lesson 5. Five samples do not divide between two ranks. Three common ways around that give three
// wrong accuracies.

#include "lockstep/dist/metrics.h"
#include "lockstep/dist/validation.h"

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t samples = 5;
constexpr int64_t batch_size = 2;

/// Each sample is a pair of scores, which the model will pass on as they are. All are of class 0,
/// so the model is right where the first score is the higher.
data::TensorDataset make_test_set() {
  const Tensor scores = Tensor::from<float>({1, 0, 0, 1, 1, 0, 1, 0, 0, 1}, {samples, 2});
  return {scores, Tensor::from<int64_t>({0, 0, 0, 0, 0})};
}

/// 1 for each sample that the model gets right, and 0 for the others.
Tensor hits(nn::Module& model, const Tensor& images, const Tensor& labels) {
  return equal(argmax(model(images).value(), 1), labels).to(DType::float32);
}

enum class Count { each_sample, each_batch };

/// The loop that most programs have.
void by_hand(dist::ProcessGroup& group, const data::Sampler& sampler, Count count) {
  const data::TensorDataset test_set = make_test_set();
  data::Loader loader(test_set, sampler, {.batch_size = batch_size});
  nn::Flatten model;

  std::string batches;
  dist::RunningMean accuracy;
  for (const data::Batch& batch : loader.epoch(0)) {
    const int64_t weight = count == Count::each_sample ? batch.labels.numel() : 1;
    accuracy.add(mean(hits(model, batch.images, batch.labels)), weight);
    batches += fmt::format("[{}]", fmt::join(batch.indices, " "));
  }
  lesson::print_each(group, batches);
  lesson::print_once(group, "  accuracy {:.1f}%\n", 100 * accuracy.reduce(group));
}

/// The engine keeps each sample's result with its index, and so can tell if one comes twice.
void by_the_engine(dist::ProcessGroup& group, const data::Sampler& sampler) {
  const data::TensorDataset test_set = make_test_set();
  data::Loader loader(test_set, sampler, {.batch_size = batch_size});
  nn::Flatten model;
  try {
    const dist::ValidationResult result = dist::validate(model, loader.epoch(0), group);
    lesson::print_once(group, "  dist::validate: {} of {}\n", result.correct_top1, result.samples);
  } catch (const Error& error) {
    lesson::print_once(group, "  dist::validate refuses: {}\n", error.what());
  }
}

void compare(dist::ProcessGroup& group) {
  const int rank = group.rank();
  const int size = group.size();

  lesson::print_once(group, "\nPadding\n");
  const data::DistributedSampler padded(samples,
                                        {.rank = rank, .world_size = size, .shuffle = false});
  by_hand(group, padded, Count::each_sample);
  by_the_engine(group, padded);

  lesson::print_once(group, "\nDropping\n");
  const data::DistributedSampler dropped(
      samples, {.rank = rank, .world_size = size, .shuffle = false, .drop_last = true});
  by_hand(group, dropped, Count::each_sample);

  lesson::print_once(group, "\nEach sample once, but the mean of the batches' means\n");
  const data::ValidationSampler once(samples,
                                     {.batch_size = batch_size, .rank = rank, .world_size = size});
  by_hand(group, once, Count::each_batch);

  lesson::print_once(group, "\nEach sample once, with a sum and a count\n");
  by_hand(group, once, Count::each_sample);
  by_the_engine(group, once);
}

}  // namespace

const char* const lesson::summary = "Lesson 5: three wrong accuracies, and the exact one.";

void lesson::teach() {
  const data::TensorDataset test_set = make_test_set();
  nn::Flatten model;
  const Tensor truth = hits(model, test_set.images(), test_set.labels());
  fmt::print("One process\n  right or wrong: {}\n  accuracy {:.1f}%\n",
             fmt::join(truth.to_vector(), " "), 100 * mean(truth).item());

  on_ranks(2, compare);
}
