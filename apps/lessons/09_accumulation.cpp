// Lesson 9. A batch that does not fit in memory can be run in pieces, because backward() adds to
// the gradients. Only the last piece needs an all-reduce. The model and samples are lesson 1's.

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int ranks = 2;
constexpr int samples_per_rank = 4;

/// y = w x + b, starting from w = 1 and b = 0.
class Line : public nn::Module {
 public:
  Variable forward(const Variable& x) override { return w * x + b; }

  Variable w = add_parameter("w", Tensor::full({}, 1));
  Variable b = add_parameter("b", Tensor::full({}, 0));
};

struct Recipe {
  int micro_batches = 4;
  int under_no_sync = 0;  ///< How many of them, from the first.
  bool divides_loss = true;
};

/// The gradients of one step. Returns dw as each backward() left it.
std::vector<float> accumulate(Line& model, dist::DistributedDataParallel& ddp, const Tensor& batch,
                              const Recipe& recipe) {
  const Tensor micro_batches = batch.reshape({recipe.micro_batches, -1});
  std::vector<float> dw;
  for (int i = 0; i < recipe.micro_batches; ++i) {
    const Tensor x = micro_batches.select(0, i);
    Variable loss = mean(pow(ddp(x) - (2 * x + 1), 2));
    if (recipe.divides_loss) loss = loss / recipe.micro_batches;
    if (i < recipe.under_no_sync) {
      const auto local_only = ddp.no_sync();
      loss.backward();
    } else {
      loss.backward();
    }
    dw.push_back(model.w.grad().item<float>());
  }
  return dw;
}

/// Takes one step, and prints how dw grew, what that cost, and where it led.
void step(dist::ProcessGroup& real_group, const char* title, const Recipe& recipe) {
  int all_reduces = 0;
  lesson::ObservedGroup group(real_group, [&](const dist::Operation& operation) {
    if (operation.kind == dist::Operation::Kind::all_reduce) ++all_reduces;
  });
  Line model;
  dist::DistributedDataParallel ddp(model, group);
  nn::Sgd sgd(model.parameters(), {.lr = 0.01});
  all_reduces = 0;  // Those of the constructor are not the point here.

  // Rank 0 has x = 1 to 4, and rank 1 has 5 to 8.
  const Tensor batch = Tensor::arange(samples_per_rank) + (1.0 + group.rank() * samples_per_rank);
  const std::vector<float> dw = accumulate(model, ddp, batch, recipe);
  sgd.step();

  lesson::print_once(group, "{}\n  all-reduces: {}\n", title, all_reduces);
  lesson::print_each(real_group, fmt::format("dw {:4.0f}   new w {:.1f}", fmt::join(dw, " "),
                                             model.w.value().item()));
}

}  // namespace

const char* const lesson::summary = "Lesson 9: gradient accumulation, and no_sync.";

void lesson::teach() {
  on_ranks(ranks, [](dist::ProcessGroup& group) {
    step(group, "One batch of 4 on each rank", {.micro_batches = 1});
    step(group, "\nFour micro-batches of 1", {});
    step(group, "\nThe first three under no_sync", {.under_no_sync = 3});
    step(group, "\nMistake: all four under no_sync", {.under_no_sync = 4});
    step(group, "\nMistake: the losses are not divided by 4",
         {.under_no_sync = 3, .divides_loss = false});
  });
}
