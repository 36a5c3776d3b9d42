#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "simulation.h"

namespace grader {
namespace {

constexpr int64_t classes = 4;

/// A sample is its own index, and then its logits. The larger `spread` is, the more their sizes
/// vary, and the wider the type in which the order of a sum of losses still shows.
data::TensorDataset make_dataset(int64_t count, double spread = 2) {
  Rng rng(count);
  const Tensor scales = exp(spread * randn({count, 1}, rng));
  const Tensor logits = scales * randn({count, classes}, rng);
  const Tensor indices = Tensor::arange(count).to(DType::float32).unsqueeze(1);
  return {cat({indices, logits}, 1), (classes * rand({count}, rng)).to(DType::int64)};
}

/// Records the batches that it is given. Its one buffer differs from rank to rank.
class Classifier final : public nn::Module {
 public:
  explicit Classifier(int rank) : rank_(rank) {}

  Variable forward(const Variable& input) override {
    const auto complain = [&](std::string_view how, const std::string& mistake) {
      fail(fmt::format("Rank {} runs the model {}.", rank_, how), mistake);
    };
    if (is_training()) {
      complain("in training mode",
               "eval() is not called, so dropout and batch norm go on training.");
    }
    if (grad_enabled()) complain("while autograd records", "no NoGrad object is alive.");
    if (running_mean_.item() != 0) {
      complain("with its own running_mean",
               "each rank's batch norm has its own statistics. Broadcast rank 0's first.");
    }
    if (input.size(0) > 0) batches.push_back(input.value().select(1, 0).to_vector<int64_t>());
    return input.slice(1, 1, 1 + classes);
  }

  std::vector<std::vector<int64_t>> batches;

 private:
  int rank_;
  Variable running_mean_ = add_buffer("running_mean", Tensor::full({}, rank_));
};

struct Outcome {
  Score score;
  std::vector<std::vector<int64_t>> batches;
};

struct Case {
  int64_t count;
  int64_t batch_size;
  int ranks;
};

constexpr std::array<Case, 3> even_cases = {{{12, 3, 1}, {12, 3, 2}, {24, 2, 4}}};
constexpr std::array<Case, 5> awkward_cases = {
    {{10, 4, 1}, {103, 8, 2}, {103, 8, 5}, {5, 2, 7}, {1, 4, 3}}};

std::vector<Outcome> run_case(const Case& tried, double spread = 2) {
  begin_case(fmt::format("{}, batches of {} and {}", count_of(tried.count, "sample"),
                         tried.batch_size, count_of(tried.ranks, "rank")));
  const data::TensorDataset dataset = make_dataset(tried.count, spread);
  std::vector<Outcome> outcomes(tried.ranks);
  simulate(tried.ranks, [&](SimulatedGroup& group) {
    Classifier model(group.rank());
    const Score score = validate(model, dataset, tried.batch_size, group);
    outcomes[group.rank()] = {score, model.batches};
  });
  return outcomes;
}

void expect_each_sample_once(const Case& tried, const std::vector<Outcome>& outcomes) {
  std::map<int64_t, std::vector<int>> scorers;
  for (int rank = 0; rank < tried.ranks; ++rank) {
    for (const std::vector<int64_t>& batch : outcomes[rank].batches) {
      for (const int64_t index : batch) scorers[index].push_back(rank);
    }
  }
  for (int64_t index = 0; index < tried.count; ++index) {
    const std::vector<int>& ranks = scorers[index];
    if (ranks.empty()) {
      fail(fmt::format("No rank scores sample {}.", index),
           "the last, short batch is dropped, or the batches that do not divide among the ranks.");
    }
    if (ranks.size() > 1) {
      fail(fmt::format("Sample {} is scored by the ranks {}.", index, ranks),
           "the ranks do not share the work, or are padded to equal shares, as in training.");
    }
  }
}

void expect_fixed_batches(const Case& tried, const std::vector<Outcome>& outcomes) {
  const int64_t share = divide_up(divide_up(tried.count, tried.batch_size), tried.ranks);
  for (int rank = 0; rank < tried.ranks; ++rank) {
    for (const std::vector<int64_t>& batch : outcomes[rank].batches) {
      const int64_t begin = batch[0] - batch[0] % tried.batch_size;
      const int64_t end = std::min(begin + tried.batch_size, tried.count);
      if (batch == (Tensor::arange(end - begin) + begin).to_vector<int64_t>()) continue;
      fail(fmt::format("Rank {} scores the batch {}. It should be the samples {} to {}.", rank,
                       batch, begin, end - 1),
           "the samples are dealt out and then cut into batches. Cut first, and deal out batches.");
    }
    if (std::ssize(outcomes[rank].batches) > share) {
      fail(fmt::format("Rank {} scores {} batches, and its share is {}.", rank,
                       outcomes[rank].batches.size(), share),
           "the batches are not dealt out evenly.");
    }
  }
}

void expect_score(const Case& tried, const Outcome& outcome, int rank) {
  const data::TensorDataset dataset = make_dataset(tried.count);
  const Tensor logits = dataset.images().slice(1, 1, 1 + classes);
  const Tensor losses =
      nn::cross_entropy(logits, dataset.labels(), {.reduction = nn::Reduction::none}).value();
  const auto correct = sum(equal(argmax(logits, 1), dataset.labels())).item<int64_t>();
  const Score& score = outcome.score;
  const std::string local = "the rank reports only its own batches. Sum over all ranks.";
  if (score.samples != tried.count) {
    fail(fmt::format("Rank {} counts {} samples.", rank, score.samples),
         score.samples < tried.count ? local : "a short batch is counted as a full one.");
  }
  if (score.correct != correct) {
    fail(fmt::format("Rank {} counts {} correct samples, but there are {}.", rank, score.correct,
                     correct),
         score.correct < correct && tried.ranks > 1 ? local
                                                    : "compare argmax(logits, 1) with the labels.");
  }
  const double loss = mean(losses).item();
  if (std::abs(score.loss - loss) <= 1e-5 * loss) return;
  fail(fmt::format("Rank {}'s loss is {:.7g}, but should be {:.7g}.", rank, score.loss, loss),
       tried.count % tried.batch_size == 0
           ? "add the losses of all samples on all ranks, and divide by the number of samples. By "
             "default, cross_entropy() gives a batch's mean."
           : "a mean of means, which gives a short batch or a rank with few too much weight.");
}

void expect_exact(const Case& tried) {
  const std::vector<Outcome> outcomes = run_case(tried);
  expect_each_sample_once(tried, outcomes);
  expect_fixed_batches(tried, outcomes);
  for (int rank = 0; rank < tried.ranks; ++rank) expect_score(tried, outcomes[rank], rank);
}

void check_bits() {
  for (const double spread : {2, 9}) {
    const double alone = run_case({1009, 2, 1}, spread)[0].score.loss;
    for (const int ranks : {2, 3, 4, 7}) {
      const std::vector<Outcome> outcomes = run_case({1009, 2, ranks}, spread);
      for (int rank = 0; rank < ranks; ++rank) {
        const double loss = outcomes[rank].score.loss;
        if (loss == alone) continue;
        fail(fmt::format("Rank {}'s loss is {}, but one rank alone gets {}.", rank, loss, alone));
      }
    }
  }
}

void check_mode() {
  for (const bool was_training : {true, false}) {
    begin_case(fmt::format("a model in {} mode", was_training ? "training" : "evaluation"));
    simulate(1, [&](SimulatedGroup& group) {
      Classifier model(0);
      model.train(was_training);
      validate(model, make_dataset(4), 2, group);
      if (model.is_training() != was_training)
        fail("Afterwards, rank 0's model is in the other mode.");
    });
  }
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"the ranks share the batches, and all get the score",
       [] { std::ranges::for_each(even_cases, expect_exact); },
       "every rank must make the same collectives, with tensors of the same length."},
      {"each sample counts once, whatever their number",
       [] { std::ranges::for_each(awkward_cases, expect_exact); },
       "ranks have different numbers of batches, and some have none. So no collective may be "
       "inside "
       "the loop over them, or depend on their number."},
      {"the loss has the same bits on any number of ranks", check_bits,
       "each rank adds up its own batches first, so the order of the sum depends on the world "
       "size. Collect each batch's loss, and add them in the order of the batches."},
      {"the model is left in the mode that it had", check_mode,
       "is_training() is not saved before eval(), or not given back to train() at the end."},
  };
}

}  // namespace grader
