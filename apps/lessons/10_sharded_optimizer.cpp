// Lesson 10. Under DDP, all ranks keep the same optimiser state and make the same update. Sharded,
// each keeps and updates a part, and gets the other parts' new weights by an all-gather.

#include <memory>

#include "lockstep/dist/zero_redundancy_optimizer.h"

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int64_t features = 100;
constexpr int64_t hidden = 1000;
constexpr int steps = 3;

nn::Sequential make_model() {
  Rng rng(0);
  return nn::Sequential{nn::Linear({.in = features, .out = hidden}, rng), nn::Relu(),
                        nn::Linear({.in = hidden, .out = features}, rng)};
}

std::unique_ptr<nn::Optimizer> make_optimizer(const std::vector<nn::ParameterGroup>& groups) {
  return std::make_unique<nn::AdamW>(groups);
}

/// How many numbers each of these parameter tensors has.
std::string sizes_of(const std::vector<Variable>& parameters) {
  std::string row;
  for (const Variable& parameter : parameters)
    row += fmt::format("{:10}", parameter.shape().numel());
  return row;
}

/// The rank's own optimiser gets a view of its part of each parameter tensor, which may be empty.
void show_the_shards(dist::ProcessGroup& group) {
  const nn::Sequential model = make_model();
  const dist::ZeroRedundancyOptimizer sharded({{model.parameters()}}, group, make_optimizer);
  std::string names;
  for (const auto& [name, parameter] : model.named_parameters())
    names += fmt::format("{:>10}", name);
  lesson::print_once(group, "  tensor  {}\n  in all  {}\n", names, sizes_of(model.parameters()));
  lesson::print_each(group, sizes_of(sharded.local_optimizer().parameters()));
}

/// Trains for a few steps, and prints what rank 0 keeps and sends.
void train(dist::ProcessGroup& group, bool is_sharded) {
  nn::Sequential model = make_model();
  dist::DistributedDataParallel ddp(model, group);
  const auto plain = make_optimizer({{model.parameters()}});
  dist::ZeroRedundancyOptimizer sharded({{model.parameters()}}, group, make_optimizer);
  nn::Optimizer& optimizer = is_sharded ? sharded : *plain;

  Rng rng = Rng(1).fork(group.rank());
  const int64_t sent_before = group.bytes_sent();
  for (int step = 0; step < steps; ++step) {
    const Tensor inputs = randn({8, features}, rng);
    optimizer.zero_grad();
    nn::cross_entropy(ddp(inputs), argmax(inputs, 1)).backward();  // An all-reduce, either way.
    optimizer.step();                                              // An all-gather, if sharded.
  }
  const int64_t sent = (group.bytes_sent() - sent_before) / steps;

  size_t state = 0;
  const nn::Optimizer& own = is_sharded ? sharded.local_optimizer() : *plain;
  for (const auto& [name, tensor] : own.state_dict()) state += tensor.nbytes();
  size_t gradients = 0;
  std::vector<Tensor> values;
  for (const Variable& parameter : model.parameters()) {
    gradients += parameter.grad().nbytes();
    values.push_back(parameter.value().flatten());
  }
  const Tensor weights = cat(values);
  lesson::print_once(group, "  {:5}  {:9}  {:7}  {:9}  {:5}  {:13}  {}\n", group.size(),
                     is_sharded ? "sharded" : "plain", weights.nbytes() / 1000, gradients / 1000,
                     state / 1000, sent / 1000, lesson::hash_of(weights));
}

}  // namespace

const char* const lesson::summary = "Lesson 10: sharding the optimiser's state.";

void lesson::teach() {
  fmt::print("How many numbers each of 4 ranks updates\n");
  on_ranks(4, show_the_shards);

  fmt::print("\nWhat rank 0 keeps and sends, in kB\n");
  fmt::print("  ranks  optimiser  weights  gradients  state  sent per step  hash of the weights\n");
  for (const int ranks : {2, 4, 8}) {
    on_ranks(ranks, [](dist::ProcessGroup& group) {
      for (const bool is_sharded : {false, true}) train(group, is_sharded);
    });
  }
}
