#include <map>

#include "lockstep/nn/models.h"

#include "09_lenet/fashion_mnist.h"
#include "compare.h"
#include "simulation.h"

namespace grader {
namespace {

using MakeHook = std::function<CommHook(dist::ProcessGroup&)>;

constexpr TrainOptions short_run = {
    .epochs = 2, .batch_size = 3, .lr = 0.01, .seed = 5, .bucket_bytes = 50'000};

nn::Sequential make_lenet(uint64_t seed) {
  Rng rng(seed);
  return nn::lenet({}, rng);
}

data::TensorDataset noise(int64_t count) {
  Rng rng(count);
  const Tensor images = randn({count, 1, 28, 28}, rng);
  return {images, (10 * rand({count}, rng)).to(DType::int64)};
}

struct Outcome {
  StateDict weights;
  Score score;
  int64_t hook_calls = 0;
  int64_t hook_bytes = 0;
  int64_t other_bytes = 0;
};

/// Each rank's model has its own seed.
std::vector<Outcome> run_training(int ranks, const data::TensorDataset& training,
                                  const data::TensorDataset& test, const MakeHook& make_hook,
                                  const TrainOptions& options) {
  std::vector<Outcome> outcomes(ranks);
  simulate(ranks, [&](SimulatedGroup& group) {
    Outcome& outcome = outcomes[group.rank()];
    const CommHook hook = make_hook(group);
    const CommHook counting_hook = [&](int index, Tensor flat) {
      const int64_t before = group.traffic().bytes_sent;
      dist::Work work = hook(index, std::move(flat));
      outcome.hook_bytes += group.traffic().bytes_sent - before;
      ++outcome.hook_calls;
      return work;
    };
    nn::Sequential model = make_lenet(group.rank());
    outcome.score = train(model, training, test, group, counting_hook, options);
    outcome.weights = model.state_dict();
    outcome.other_bytes = group.traffic().bytes_sent - outcome.hook_bytes;
  });
  return outcomes;
}

enum class Mistake { none, no_zero_grad, same_epoch, no_seed, no_sharding, default_lr, drops_last };

const std::map<Mistake, std::string> mistakes = {
    {Mistake::no_zero_grad, "zero_grad() is not called, so the gradients of all steps add up."},
    {Mistake::same_epoch, "every epoch has the order of epoch 0. Give the loader the epoch."},
    {Mistake::no_seed, "the sampler does not get options.seed."},
    {Mistake::no_sharding,
     "every rank reads all the samples. Give the sampler the rank and the world size."},
    {Mistake::default_lr, "Adam does not get options.lr."},
    {Mistake::drops_last, "an epoch's last, short batch is left out."},
};

/// Each rank's batches of an epoch.
std::vector<std::vector<data::Batch>> batches_of(const data::Dataset& training, int ranks,
                                                 int64_t epoch, Mistake mistake) {
  std::vector<std::vector<data::Batch>> batches(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const auto sampler =
        make_sampler(training.size(), {.rank = rank,
                                       .world_size = ranks,
                                       .seed = mistake == Mistake::no_seed ? 0 : short_run.seed});
    data::Loader loader(training, *sampler,
                        {.batch_size = short_run.batch_size,
                         .drop_last = mistake == Mistake::drops_last,
                         .workers = 0});
    for (const data::Batch& batch : loader.epoch(mistake == Mistake::same_epoch ? 0 : epoch)) {
      batches[rank].push_back({.images = batch.images.clone(), .labels = batch.labels.clone()});
    }
  }
  return batches;
}

/// Adds the mean of the gradients of one batch from each rank, as ranks that each start from the
/// model's present gradients would.
void backward_on_each(nn::Module& model, const std::vector<std::vector<data::Batch>>& batches,
                      size_t step) {
  std::vector<Variable> parameters = model.parameters();
  std::vector<Tensor> before;
  before.reserve(parameters.size());
  for (const Variable& each : parameters) {
    before.push_back(each.grad().defined() ? each.grad().clone() : Tensor::zeros(each.shape()));
  }
  std::vector<std::vector<Tensor>> terms(parameters.size());
  for (const std::vector<data::Batch>& own : batches) {
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i].set_grad(before[i]);
    nn::cross_entropy(model(own[step].images), own[step].labels).backward();
    for (size_t i = 0; i < parameters.size(); ++i) terms[i].push_back(parameters[i].grad().clone());
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    parameters[i].set_grad(tree_sum(terms[i]) / batches.size());
  }
}

/// The short run as one process would do it, with one plain Adam, or with a usual mistake.
nn::Sequential train_in_one_process(const data::Dataset& training, int ranks, Mistake mistake) {
  if (mistake == Mistake::no_sharding) ranks = 1;
  nn::Sequential model = make_lenet(0);
  nn::Adam adam(model.parameters());
  if (mistake != Mistake::default_lr) adam.set_lr(short_run.lr);
  for (int64_t epoch = 0; epoch < short_run.epochs; ++epoch) {
    const auto batches = batches_of(training, ranks, epoch, mistake);
    for (size_t step = 0; step < batches[0].size(); ++step) {
      if (mistake != Mistake::no_zero_grad) adam.zero_grad();
      backward_on_each(model, batches, step);
      adam.step();
    }
  }
  return model;
}

void check_ring_hook() {
  begin_case("3 ranks that begin with 3, 6 and 9");
  simulate(3, [](SimulatedGroup& group) {
    const Tensor flat = Tensor::full({5}, 3 * (group.rank() + 1));
    const Tensor own = flat.clone();
    make_ring_hook(group)(0, flat).wait();
    expect_equal(fmt::format("Rank {}'s bucket", group.rank()), flat, Tensor::full({5}, 6),
                 {{Tensor::full({5}, 18),
                   "this is the sum. Divide `flat` itself by the number of ranks, with /=."},
                  {own, "this is still the rank's own gradient."}});
    for (const auto& call : group.traffic().calls) {
      if (!call->is_message())
        fail(fmt::format("Rank {} calls {}.", group.rank(), call->description));
    }
  });
}

void check_weights() {
  const data::TensorDataset training = noise(13);
  for (const int ranks : {1, 2, 3}) {
    begin_case(fmt::format("{} and 2 epochs of 13 pictures", count_of(ranks, "rank")),
               std::chrono::seconds(30));
    const std::vector<Outcome> outcomes =
        run_training(ranks, training, noise(7), make_all_reduce_hook, short_run);
    for (const auto& [name, expected] :
         train_in_one_process(training, ranks, Mistake::none).state_dict()) {
      for (int rank = 0; rank < ranks; ++rank) {
        const Tensor& actual = outcomes[rank].weights.at(name);
        if (are_equal(actual, expected)) continue;
        std::vector<Suspect> suspects = {{make_lenet(0).state_dict().at(name),
                                          "the weights have not changed. step() is not called."}};
        for (const auto& [mistake, text] : mistakes) {
          suspects.push_back(
              {train_in_one_process(training, ranks, mistake).state_dict().at(name), text});
        }
        expect_equal(fmt::format("Rank {}'s {}", rank, name), actual, expected, suspects);
      }
    }
  }
}

void check_parts() {
  begin_case("2 ranks and 6 steps");
  const std::vector<Outcome> outcomes =
      run_training(2, noise(13), noise(7), make_all_reduce_hook, short_run);
  nn::Sequential model = make_lenet(0);
  const int64_t calls = 6 * std::ssize(plan_buckets(model, short_run.bucket_bytes));
  int64_t shard_bytes = 0;
  for (const Variable& parameter : model.parameters())
    shard_bytes += parameter.value().numel() * 4 / 2;

  const Outcome& last = outcomes[1];
  if (last.hook_calls != calls) {
    fail(fmt::format("Rank 1 calls the hook {}, and not {}.", count_of(last.hook_calls, "time"),
                     calls),
         "make_data_parallel() does not get the hook and options.bucket_bytes.");
  }
  if (last.other_bytes < 6 * (shard_bytes - 4)) {
    fail("Rank 1 does not send its shard of the weights after each step.",
         "a plain Adam is used. Wrap it with make_sharded_optimizer().");
  }
  model.load_state_dict(last.weights);
  simulate(1, [&](SimulatedGroup& group) {
    const Score score = validate(model, noise(7), short_run.batch_size, group);
    if (last.score.samples == 7 && last.score.correct == score.correct &&
        last.score.loss == score.loss)
      return;
    fail(fmt::format(
             "Rank 1 reports a loss of {} on {} samples. On the 7 of `test`, its model has {}.",
             last.score.loss, last.score.samples, score.loss),
         "the result is not that of validate() on `test`, with options.batch_size, after the last "
         "step.");
  });
}

void check_fashion_mnist() {
  begin_case("Fashion-MNIST, which is being read", std::chrono::hours(1));
  const data::TensorDataset training = fashion_mnist(data::Split::train, 12'800);
  const data::TensorDataset test = fashion_mnist(data::Split::test, 2000);
  const std::map<std::string, MakeHook> hooks = {
      {"all-reduce", make_all_reduce_hook},
      {"ring", make_ring_hook},
      {"top-k", [](dist::ProcessGroup& group) { return make_top_k_hook(group, 10); }}};
  for (const auto& [name, make_hook] : hooks) {
    begin_case(fmt::format("2 ranks and the {} hook", name), std::chrono::minutes(3));
    const Outcome outcome = run_training(2, training, test, make_hook, {})[0];
    const double percent =
        100.0 * static_cast<double>(outcome.score.correct) / static_cast<double>(test.size());
    if (percent < 70) {
      fail(fmt::format("Rank 0 gets {:.1f}% of the test pictures right, and should get 70%.",
                       percent),
           "that hook has a mistake. Grade its exercise.");
    }
    note(fmt::format("{:10}  {:.1f}% right, loss {:.6f}, {:4.1f} MB of gradients sent", name,
                     percent, outcome.score.loss, static_cast<double>(outcome.hook_bytes) / 1e6));
  }
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"the ring hook averages", check_ring_hook, "the hook is ring_all_reduce(), and a division."},
      {"the weights are those of one process with all the batches, to the last bit", check_weights,
       "a step is zero_grad(), backward(), finish_backward(), step(). Make the optimiser after "
       "make_data_parallel() has broadcast the weights."},
      {"training uses your parts", check_parts, ""},
      {"LeNet learns Fashion-MNIST in 200 steps on 2 ranks", check_fashion_mnist, ""},
  };
}

}  // namespace grader
