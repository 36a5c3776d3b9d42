// Lesson 6. Batch norm makes a sample's output depend on the rest of its batch. So with it, two
// ranks no longer compute what one process would, unless they share their statistics.

#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/dist/trace.h"

#include "lesson.h"

using namespace lockstep;

namespace {

/// Eight pictures of one pixel each: four dark, and four bright.
Tensor pictures() {
  return Tensor::from<float>({1, 2, 3, 4, 11, 12, 13, 14}, {8, 1, 1, 1});
}

/// The model should give -2 for a dark picture, and 2 for a bright one.
Tensor targets() {
  return Tensor::from<float>({-2, -2, -2, -2, 2, 2, 2, 2}, {8, 1, 1, 1});
}

/// Rank 0 gets the first part, and rank 1 the next.
Tensor own_part(const Tensor& all, const dist::ProcessGroup& group) {
  const int64_t count = all.size(0) / group.size();
  return all.slice(0, group.rank() * count, (group.rank() + 1) * count);
}

enum class Statistics { per_rank, shared };

/// A forward and a backward pass through a model that is one batch norm.
void step(dist::ProcessGroup& real_group, Statistics statistics) {
  dist::Tracer group(real_group);  // It notes the collectives.
  // With a momentum of 1, the running mean is simply that of the last batch.
  nn::BatchNorm2d model({.channels = 1, .momentum = 1});
  if (statistics == Statistics::shared) dist::convert_sync_batch_norm(model, group);
  dist::DistributedDataParallel ddp(model, group);

  group.begin_step(0);
  const Variable outputs = ddp(own_part(pictures(), group));
  const Variable loss = mean(pow(outputs - own_part(targets(), group), 2));
  loss.backward();
  group.end_step();

  lesson::print_each(group, fmt::format("mean {:4.1f}   outputs {:5.2f}",
                                        model.state_dict().at("running_mean").item(),
                                        fmt::join(outputs.value().to_vector(), " ")));
  group.all_reduce(loss.value(), dist::ReduceOp::average).wait();
  lesson::print_once(group, "  loss {:.3f}, gradient of the weight {:.3f}\n", loss.item(),
                     model.weight().grad().item());
  for (const dist::Span& span : group.take_spans()) {
    if (span.activity != dist::Activity::collective) continue;
    lesson::print_once(group, "  sent    {}\n", span.name);
  }
}

}  // namespace

const char* const lesson::summary = "Lesson 6: batch norm per rank, against SyncBN.";

void lesson::teach() {
  fmt::print("Pixels: {}\n", fmt::join(pictures().to_vector(), " "));

  fmt::print("\nOne process\n");
  on_ranks(1, [](dist::ProcessGroup& group) { step(group, Statistics::per_rank); });

  fmt::print("\nTwo ranks, batch norm per rank\n");
  on_ranks(2, [](dist::ProcessGroup& group) { step(group, Statistics::per_rank); });

  fmt::print("\nTwo ranks, SyncBN\n");
  on_ranks(2, [](dist::ProcessGroup& group) { step(group, Statistics::shared); });
}
