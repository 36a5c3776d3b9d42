// Lesson 1. What backward() computes, and why the mean of the ranks' gradients is the gradient of
// the big batch. The numbers are small enough to check on paper.

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t samples = 8;

/// The model: y = w x + b, starting from w = 1 and b = 0.
class Line : public nn::Module {
 public:
  Variable forward(const Variable& x) override { return w * x + b; }

  std::string gradient() const {
    return fmt::format("dw {:7.2f}   db {:6.2f}", w.grad().item(), b.grad().item());
  }

  Variable w = add_parameter("w", Tensor::full({}, 1));
  Variable b = add_parameter("b", Tensor::full({}, 0));
};

/// The samples are x = 1, 2, ..., 8. This gives those from position `begin` to before `end`.
Tensor batch(int64_t begin, int64_t end) {
  return Tensor::arange(samples).slice(0, begin, end) + 1.0;
}

/// The mean squared error. The line to learn is y = 2 x + 1.
Variable loss_of(const Variable& prediction, const Tensor& x) {
  return mean(pow(prediction - (2 * x + 1), 2));
}

/// The forward pass records its operations, and backward() applies the chain rule to that record.
void one_process() {
  const Tensor x = batch(0, samples);
  Line model;
  loss_of(model(x), x).backward();
  fmt::print("One process, all {} samples\n  backward()      {}\n", samples, model.gradient());

  const Tensor error = model(x).value() - (2 * x + 1);
  fmt::print("  calculus        dw {:7.2f}   db {:6.2f}\n", mean(2 * error * x).item(),
             mean(2 * error).item());
}

/// Rank 0 takes the samples before `cut`, and rank 1 the rest.
Tensor shard(const dist::ProcessGroup& group, int64_t cut) {
  return group.rank() == 0 ? batch(0, cut) : batch(cut, samples);
}

/// Data parallelism in full: backward on your own samples, then average with everyone.
void average_by_hand(dist::ProcessGroup& group, int64_t cut) {
  const Tensor x = shard(group, cut);
  Line model;
  loss_of(model(x), x).backward();
  lesson::print_once(group, "\nTwo ranks, with {} and {} samples\n", cut, samples - cut);
  lesson::print_each(group, "alone   " + model.gradient());

  for (const Variable& parameter : model.parameters()) {
    group.all_reduce(parameter.grad(), dist::ReduceOp::average).wait();
  }
  lesson::print_each(group, "mean    " + model.gradient());
}

/// DistributedDataParallel does the same all-reduce inside backward().
void average_by_ddp(dist::ProcessGroup& group, int64_t cut) {
  const Tensor x = shard(group, cut);
  Line model;
  dist::DistributedDataParallel ddp(model, group);

  // A rank with more than its share of the samples must count for more. With equal shards it is 1.
  const double weight = static_cast<double>(x.numel() * group.size()) / samples;
  (weight * loss_of(ddp(x), x)).backward();
  lesson::print_each(group,
                     fmt::format("DDP     {}   loss scaled by {}", model.gradient(), weight));
}

}  // namespace

const char* const lesson::summary = "Lesson 1: autograd, and the mean of the ranks' gradients.";

void lesson::teach() {
  one_process();
  on_ranks(2, [](dist::ProcessGroup& group) {
    for (const int64_t cut : {4, 6}) {
      average_by_hand(group, cut);
      average_by_ddp(group, cut);
    }
  });
}
