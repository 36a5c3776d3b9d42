#include "compare.h"
#include "probe_model.h"
#include "simulation.h"

namespace grader {
namespace {

std::unique_ptr<nn::Optimizer> make_adam(std::vector<Variable> parameters) {
  return std::make_unique<nn::Adam>(std::move(parameters),
                                    nn::AdamOptions{.lr = 0.1, .weight_decay = 0.5});
}

struct Case {
  int ranks = 1;
  int steps = 1;
  /// The optimiser gets only so many of the model's parameters, counted from the last.
  int parameters = 7;
  bool halves_lr = false;  ///< Before each step.
};

/// The parameters' values before the first step, and after each.
using History = std::vector<StateDict>;

/// All ranks have the same gradients, as they do after averaging.
History run_steps(const Case& tried, const MakeOptimizer& make_optimizer) {
  const ProbeModel model(0);
  std::vector<Variable> parameters;
  for (const auto& [name, parameter] : model.trainable()) parameters.push_back(parameter);
  parameters.erase(parameters.begin(), parameters.end() - tried.parameters);
  const auto optimizer = make_optimizer(parameters);

  History history;
  for (int step = 0;; ++step) {
    history.emplace_back();
    for (const auto& [name, value] : model.state_dict()) history.back()[name] = value.clone();
    if (step == tried.steps) return history;
    model.zero_grad();
    model.backward(0, step);
    if (tried.halves_lr) optimizer->set_lr(0.05 / (1 << step));
    optimizer->step();
  }
}

struct Outcome {
  History history;
  std::vector<int64_t> shard_sizes;  ///< The elements that each inner optimiser was given.
  int64_t bytes_sent = 0;
};

std::vector<Outcome> run_case(const Case& tried) {
  begin_case(fmt::format("{} and {}", count_of(tried.ranks, "rank"),
                         tried.parameters == 1 ? "3 elements" : "397 elements in 7 parameters"));
  std::vector<Outcome> outcomes(tried.ranks);
  simulate(tried.ranks, [&](SimulatedGroup& group) {
    Outcome& outcome = outcomes[group.rank()];
    const MakeOptimizer make_inner = [&](std::vector<Variable> shard) {
      outcome.shard_sizes.push_back(0);
      for (const Variable& piece : shard) outcome.shard_sizes.back() += piece.value().numel();
      return make_adam(std::move(shard));
    };
    outcome.history = run_steps(tried, [&](const std::vector<Variable>& parameters) {
      return make_sharded_optimizer(parameters, group, make_inner);
    });
    outcome.bytes_sent = group.traffic().bytes_sent;
  });
  for (int rank = 0; rank < tried.ranks; ++rank) {
    if (const auto made = std::ssize(outcomes[rank].shard_sizes); made > 1) {
      fail(fmt::format("Rank {} makes {} optimisers.", rank, made),
           "a new optimiser has forgotten the steps before. Make one, in the constructor.");
    }
  }
  return outcomes;
}

void expect_plain_steps(const Case& tried) {
  const std::vector<Outcome> outcomes = run_case(tried);
  const History plain = run_steps(tried, make_adam);
  for (int step = 1; step <= tried.steps; ++step) {
    for (int rank = 0; rank < tried.ranks; ++rank) {
      const StateDict& actual = outcomes[rank].history[step];
      for (const auto& [name, expected] : plain[step]) {
        const Tensor& before = plain[step - 1].at(name);
        std::string unchanged =
            "these elements are not updated. Every rank must copy all ranks' "
            "shards back into the parameters.";
        if (name == "conv_weight" && tried.ranks == 1 &&
            !are_equal(actual.at("conv_bias"), plain[step - 1].at("conv_bias"))) {
          unchanged =
              "the new values went into a copy, which is what reshape() gives for a "
              "channels-last tensor. Give the values the parameter's shape instead.";
        } else if (tried.ranks == 1) {
          unchanged =
              "nothing is updated. The shard needs a gradient, the inner optimiser a "
              "learning rate and a step(), and the parameters the shard's new values.";
        }
        expect_equal(fmt::format("After step {}, rank {}'s {}", step, rank, name), actual.at(name),
                     expected, {{before, unchanged}});
      }
    }
  }
}

void check_shards() {
  for (const int ranks : {2, 3, 8}) {
    for (int rank = 0; const Outcome& outcome : run_case({.ranks = ranks})) {
      const int64_t share = divide_up(397, ranks);
      if (outcome.shard_sizes.at(0) > share) {
        fail(fmt::format("Rank {}'s optimiser gets {} elements, and its share is {}.", rank,
                         outcome.shard_sizes[0], share),
             outcome.shard_sizes[0] >= 397 ? "every rank keeps all the state, so nothing is saved."
                                           : "");
      }
      if (rank++ == 0)
        note(fmt::format("{} ranks: rank 0 has the state of {} elements", ranks,
                         outcome.shard_sizes[0]));
    }
  }
}

void check_bytes() {
  for (const int ranks : {2, 5}) {
    const std::vector<Outcome> one_step = run_case({.ranks = ranks, .steps = 1});
    const std::vector<Outcome> two_steps = run_case({.ranks = ranks, .steps = 2});
    const int64_t limit = (ranks - 1) * divide_up(397, ranks) * 4;
    for (int rank = 0; rank < ranks; ++rank) {
      const int64_t sent = two_steps[rank].bytes_sent - one_step[rank].bytes_sent;
      if (sent <= limit) continue;
      fail(fmt::format(
          "Rank {} sends {} bytes in a step. Its shard for each other rank is {} bytes.", rank,
          sent, limit));
    }
  }
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"one rank steps as Adam does", [] { expect_plain_steps({.ranks = 1, .steps = 3}); },
       "the shard must start with the parameters' values, and get their gradients in each step, in "
       "the same order."},
      {"so do several, to the last bit",
       [] {
         for (const int ranks : {2, 3, 8}) expect_plain_steps({.ranks = ranks, .steps = 3});
       },
       "the shards' bounds differ between values, gradients and the copy back, or their lengths "
       "between ranks. all_gather() needs equal ones, so pad them."},
      {"there may be more ranks than elements",
       [] { expect_plain_steps({.ranks = 5, .steps = 2, .parameters = 1}); },
       "a rank with no elements must still take part in the collective."},
      {"each rank keeps only its share of the state", check_shards,
       "whole parameters are dealt out, and one is larger than a share. Cut one long vector."},
      {"a step sends each shard once", check_bytes,
       "an all-reduce sends twice what an all-gather does. The gradients are averaged already."},
      {"a new learning rate takes effect",
       [] { expect_plain_steps({.ranks = 2, .steps = 2, .halves_lr = true}); },
       "set_lr() does not reach the inner optimiser. See pass_lr_to()."},
  };
}

}  // namespace grader
