#include "averaging.h"

#include "compare.h"

namespace grader {
namespace {

/// Each rank's gradient, with zeros for a rank that did not use the parameter.
std::vector<Tensor> terms_of(const nn::NamedVariable& parameter, int ranks, int step, Usage usage) {
  std::vector<Tensor> terms(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    terms[rank] = ProbeModel::gradient(parameter, rank, step, usage);
    if (!terms[rank].defined()) terms[rank] = Tensor::zeros(parameter.variable.shape());
  }
  return terms;
}

void expect_average(const nn::NamedVariable& parameter, const Tensor& actual, int rank, int ranks,
                    int step, Usage usage) {
  const std::string what =
      fmt::format("In step {}, rank {}'s gradient of {}", step + 1, rank, parameter.name);
  if (!parameter.variable.requires_grad()) {
    if (!actual.defined()) return;
    fail(what + " exists, but that parameter is frozen.",
         "a parameter whose requires_grad() is false is to be left out.");
  }
  if (!actual.defined()) {
    fail(what + " is undefined.",
         "a parameter that this rank did not use is skipped. It counts as zeros, and gets the "
         "mean.");
  }
  const std::vector<Tensor> terms = terms_of(parameter, ranks, step, usage);
  const Tensor sum = tree_sum(terms);
  // Earlier checks have ruled the suspects out, and the check's own mistake can look like them.
  if (usage != Usage::all) return expect_equal(what, actual, sum / ranks);
  std::vector<Suspect> suspects = {
      {terms[rank],
       "this is still the rank's own gradient. It was left out, or the average went into a copy, "
       "as clone() and at times reshape() give, or it was read before wait()."},
      {sum,
       "this is the sum. Divide it by the number of ranks, with /=: an assignment changes only "
       "your variable."},
      {sum / ranks / ranks, "it is divided twice. ReduceOp::average has divided already."},
      {terms[rank] / ranks, "this is the rank's own gradient, divided. It was read before wait()."},
      {terms[0], "this is rank 0's gradient. A broadcast copies, and adds nothing."}};
  if (step > 0) {
    const Tensor before = tree_sum(terms_of(parameter, ranks, step - 1, usage)) / ranks;
    suspects.push_back({before, "this is the last step's average. Something is not reset."});
    suspects.push_back({before + sum / ranks, "the last step's average is still in it."});
  }
  expect_equal(what, actual, sum / ranks, suspects);
}

}  // namespace

void expect_averages(const SetUp& set_up, int steps, Usage usage, const std::string& setting) {
  const std::vector<nn::NamedVariable> parameters = ProbeModel(0).named_parameters();
  for (const int ranks : {2, 3, 5, 1}) {
    begin_case(count_of(ranks, "rank") + setting);
    std::vector<std::vector<Tensor>> gradients(ranks);  // By rank, then by step and parameter.
    simulate(ranks, [&](SimulatedGroup& group) {
      ProbeModel model(0);
      const std::function<void()> after_backward = set_up(model, group);
      for (int step = 0; step < steps; ++step) {
        model.zero_grad();
        model.backward(group.rank(), step, usage);
        after_backward();
        for (const Variable& parameter : model.parameters()) {
          const Tensor gradient = parameter.grad();
          gradients[group.rank()].push_back(gradient.defined() ? gradient.clone() : gradient);
        }
      }
    });
    for (size_t i = 0; i < gradients[0].size(); ++i) {
      const auto step = static_cast<int>(i / parameters.size());
      for (int rank = 0; rank < ranks; ++rank) {
        expect_average(parameters[i % parameters.size()], gradients[rank][i], rank, ranks, step,
                       usage);
      }
    }
  }
}

void expect_state_of_rank_zero(const std::function<void(ProbeModel&, SimulatedGroup&)>& set_up) {
  for (const int ranks : {2, 5, 1}) {
    begin_case(count_of(ranks, "rank") + " whose models have different seeds");
    std::vector<StateDict> states(ranks);
    simulate(ranks, [&](SimulatedGroup& group) {
      ProbeModel model(group.rank());
      set_up(model, group);
      states[group.rank()] = model.state_dict();
    });
    for (int rank = 0; rank < ranks; ++rank) {
      for (const auto& [name, expected] : ProbeModel(0).state_dict()) {
        const std::string unchanged =
            name == "running_mean"
                ? "buffers, such as batch norm's statistics, are left out. parameters() lacks them."
                : "this is still the rank's own value. No broadcast has reached it, or one went "
                  "into a copy.";
        expect_equal(fmt::format("Rank {}'s {}", rank, name), states[rank].at(name), expected,
                     {{ProbeModel(rank).state_dict().at(name), unchanged},
                      {ProbeModel(ranks - 1).state_dict().at(name),
                       "this is the last rank's value. The root must be rank 0."}});
      }
    }
  }
}

}  // namespace grader
