#include <algorithm>
#include <cmath>
#include <map>

#include "compare.h"
#include "simulation.h"

namespace grader {
namespace {

struct Case {
  int ranks = 2;
  int64_t ratio = 4;
  std::vector<int64_t> lengths{20};  ///< Of the buckets.
  int steps = 1;
};

Tensor gradient_of(const Case& tried, int rank, int step, int bucket) {
  Rng rng = Rng(rank).fork(step).fork(bucket);
  return randn({tried.lengths[bucket]}, rng);
}

enum class Mistake {
  none,
  signed_values,
  rounds_down,
  own_elements_only,
  no_division,
  overwrites,
  no_feedback,
  keeps_what_it_sent,
  one_error_for_all,
  feedback_after_choice,
};

const std::map<Mistake, std::string> mistakes = {
    {Mistake::signed_values, "the largest values are chosen. Choose by absolute value."},
    {Mistake::rounds_down, "k is rounded down, so a small bucket sends nothing. Round it up."},
    {Mistake::own_elements_only,
     "these are only the rank's own elements, or the others' were read before wait()."},
    {Mistake::no_division, "this is the sum. Divide it by the number of ranks."},
    {Mistake::overwrites,
     "where two ranks chose the same position, one value replaces the other. Add them."},
    {Mistake::no_feedback,
     "what was not sent is lost. Keep it from call to call, and add it to the next gradient."},
    {Mistake::keeps_what_it_sent,
     "what was sent stays in the error, and is sent again. Set it to 0 there."},
    {Mistake::one_error_for_all, "the buckets share one error. Keep one for each index."},
    {Mistake::feedback_after_choice,
     "the elements are chosen before the error is added. Add it first."},
};

/// The right method, or a usual mistake in it, done for all ranks at once.
class Reference {
 public:
  Reference(Case tried, Mistake mistake) : tried_(std::move(tried)), mistake_(mistake) {}

  /// Call it for each step and bucket in turn.
  Tensor average(int step, int bucket, int viewer) {
    Tensor sum = Tensor::zeros({tried_.lengths[bucket]});
    for (int rank = 0; rank < tried_.ranks; ++rank) {
      const Tensor sent = sparse(rank, step, bucket);
      if (mistake_ == Mistake::own_elements_only && rank != viewer) continue;
      sum = mistake_ == Mistake::overwrites ? where(equal(sent, 0), sum, sent) : sum + sent;
    }
    return mistake_ == Mistake::no_division ? sum : sum / tried_.ranks;
  }

 private:
  /// What the rank sends, with zeros in the other places.
  Tensor sparse(int rank, int step, int bucket) {
    const Tensor gradient = gradient_of(tried_, rank, step, bucket);
    Tensor& error = errors_[{rank, mistake_ == Mistake::one_error_for_all ? 0 : bucket}];
    const bool has_error = error.defined() && error.shape() == gradient.shape();
    const Tensor total =
        has_error && mistake_ != Mistake::no_feedback ? gradient + error : gradient;

    const Tensor judged = mistake_ == Mistake::feedback_after_choice ? gradient : total;
    const Tensor scores = mistake_ == Mistake::signed_values ? judged : abs(judged);
    std::vector<float> sorted = scores.to_vector();
    std::ranges::sort(sorted, std::greater());
    const int64_t k = mistake_ == Mistake::rounds_down ? total.numel() / tried_.ratio
                                                       : divide_up(total.numel(), tried_.ratio);
    const Tensor zeros = Tensor::zeros_like(total);
    const Tensor sent = k == 0 ? zeros : where(greater_equal(scores, sorted[k - 1]), total, zeros);
    error = mistake_ == Mistake::keeps_what_it_sent ? total : total - sent;
    return sent;
  }

  Case tried_;
  Mistake mistake_;
  std::map<std::pair<int, int>, Tensor> errors_;  ///< By rank and bucket.
};

struct Outcome {
  std::vector<Tensor> averages;  ///< By step, then by bucket.
  int waits_in_hook = 0;
  int64_t bytes_sent = 0;
};

std::vector<Outcome> run_case(const Case& tried) {
  begin_case(fmt::format("{}, a ratio of {} and buckets of the lengths {}",
                         count_of(tried.ranks, "rank"), tried.ratio, tried.lengths));
  std::vector<Outcome> outcomes(tried.ranks);
  simulate(tried.ranks, [&](SimulatedGroup& group) {
    Outcome& outcome = outcomes[group.rank()];
    const CommHook hook = make_top_k_hook(group, tried.ratio);
    for (int step = 0; step < tried.steps; ++step) {
      const int earlier_waits = group.traffic().waits;
      std::vector<dist::Work> works;
      for (int bucket = 0; bucket < std::ssize(tried.lengths); ++bucket) {
        outcome.averages.push_back(gradient_of(tried, group.rank(), step, bucket));
        works.push_back(hook(bucket, outcome.averages.back()));
      }
      outcome.waits_in_hook += group.traffic().waits - earlier_waits;
      for (const dist::Work& work : works) work.wait();
    }
    outcome.bytes_sent = group.traffic().bytes_sent;
  });
  return outcomes;
}

void expect_top_k(const Case& tried) {
  const auto buckets = static_cast<int>(tried.lengths.size());
  for (int rank = 0; const Outcome& outcome : run_case(tried)) {
    Reference right(tried, Mistake::none);
    std::map<Mistake, Reference> wrong;
    for (const auto& [mistake, text] : mistakes) wrong.try_emplace(mistake, tried, mistake);
    for (int call = 0; call < tried.steps * buckets; ++call) {
      const int step = call / buckets;
      const int bucket = call % buckets;
      std::vector<Suspect> suspects = {
          {gradient_of(tried, rank, step, bucket),
           "this is still the rank's own gradient. The average must replace all of `flat`, by "
           "copy_from(): an assignment changes only your variable."}};
      for (auto& [mistake, reference] : wrong) {
        suspects.push_back({reference.average(step, bucket, rank), mistakes.at(mistake)});
      }
      expect_equal(fmt::format("In step {}, rank {}'s bucket {}", step + 1, rank, bucket),
                   outcome.averages[call], right.average(step, bucket, rank), suspects);
    }
    ++rank;
  }
}

void check_one_step() {
  for (const int ranks : {1, 2, 3, 5}) expect_top_k({.ranks = ranks});
}

void check_lengths() {
  for (const int64_t ratio : {4, 1, 100}) {
    for (const int64_t length : {23, 1})
      expect_top_k({.ranks = 3, .ratio = ratio, .lengths = {length}});
  }
}

void check_buckets() {
  expect_top_k({.ranks = 2, .lengths = {20, 20}, .steps = 3});
  expect_top_k({.ranks = 3, .lengths = {7, 50, 13}, .steps = 3});
}

void check_bytes() {
  const std::vector<Outcome> outcomes = run_case({.ranks = 4, .ratio = 100, .lengths = {10'000}});
  const int64_t limit = 3L * 100 * (8 + 4);
  for (int rank = 0; rank < 4; ++rank) {
    if (outcomes[rank].bytes_sent <= limit) continue;
    fail(fmt::format(
        "Rank {} sends {} bytes. 100 positions and values for each other rank are at most {}.",
        rank, outcomes[rank].bytes_sent, limit));
  }
  note(fmt::format("4 ranks, 1 in 100 of 10000 elements: {} bytes, where an all-reduce sends {}",
                   outcomes[0].bytes_sent, 2 * 3 * 10'000 * 4 / 4));
}

void check_overlap() {
  for (int rank = 0; const Outcome& outcome : run_case({})) {
    if (outcome.waits_in_hook > 0) {
      fail(fmt::format("Rank {} waits for {} before its hook returns.", rank,
                       count_of(outcome.waits_in_hook, "call")));
    }
    ++rank;
  }
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"the result is the mean of each rank's k largest elements", check_one_step,
       "the errors are static, and so shared by the grader's ranks. Or a lambda that runs later "
       "captures by reference. Or values are added without regard to their positions."},
      {"k is the length over the ratio, rounded up", check_lengths,
       "k may be 1, or the whole length."},
      {"what is not sent is added to the next step", [] { expect_top_k({.ranks = 3, .steps = 4}); },
       "the error is the gradient plus the old error, with zeros where this rank has sent."},
      {"each bucket has its own error", check_buckets,
       "several buckets are under way at once, so each needs its own error and its own tensors."},
      {"only the chosen elements travel", check_bytes,
       "the whole vector is sent, and its zeros cost as much as any number."},
      {"the hook returns at once", check_overlap,
       "a wait() inside the hook stops backward. Return a dist::Work whose function waits, and "
       "then writes the average."},
  };
}

}  // namespace grader
