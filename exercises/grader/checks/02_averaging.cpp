#include "averaging.h"

namespace grader {
namespace {

std::function<void()> naive(ProbeModel& model, SimulatedGroup& group) {
  return [&] { average_gradients(model, group); };
}

void check_traffic() {
  begin_case("4 ranks");
  const ProbeModel reference(0);
  const std::vector<Traffic> traffic = simulate(4, [](SimulatedGroup& group) {
    ProbeModel model(0);
    model.backward(group.rank(), 0);
    average_gradients(model, group);
  });
  const auto& calls = traffic[0].calls;
  for (const auto& call : calls) {
    if (call->operation.kind == Kind::all_reduce) continue;
    fail(fmt::format("Rank 0 calls {}.", call->description), "all_reduce() is all that it takes.");
  }
  if (calls.size() > reference.trainable().size()) {
    fail(fmt::format("Rank 0 makes {} all-reduces for {} trainable parameters.", calls.size(),
                     reference.trainable().size()));
  }
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"every rank starts from rank 0's model", [] { expect_state_of_rank_zero(broadcast_state); },
       "a broadcast is a collective. Every rank calls it, the receivers too, with the same root."},
      {"every gradient becomes the mean over the ranks",
       [] { expect_averages(naive, 2, Usage::all); },
       "every rank must all-reduce the gradient of each trainable parameter, and of no frozen "
       "one."},
      {"a parameter that a rank did not use counts as zeros",
       [] { expect_averages(naive, 3, Usage::not_all); },
       "a rank skips a parameter that has no gradient, while other ranks have one. Give it zeros."},
      {"it takes one all-reduce for each parameter", check_traffic,
       "a frozen parameter is sent too, or a gradient is sent twice."},
  };
}

}  // namespace grader
