#include "lockstep/dist/compression.h"

#include <cmath>
#include <limits>
#include <numeric>

#include <gmock/gmock.h>

#include "lockstep/nn/models.h"
#include "lockstep/tensor/ops.h"

#include "dist/given_gradients.h"
#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using testing::bytes_in;
using testing::GivenGradients;
using testing::noise_of_step;
using testing::on_ranks;

/// Three are compressed. `tiny` has exactly twice the size of its factors of rank 4.
std::map<std::string, Shape> mixed_shapes() {
  return {{"bias", {7}},  {"conv", {14, 5, 3, 3}}, {"linear", {33, 19}},
          {"scalar", {}}, {"tiny", {16, 16}},      {"wide", {11, 1100}}};
}

struct Compressing {
  explicit Compressing(ProcessGroup& group, const DdpOptions& options = {},
                       const PowerSgdOptions& power_sgd = {})
      : ddp(model, group, options), hook(std::make_shared<PowerSgdHook>(ddp, power_sgd)) {
    ddp.register_comm_hook(hook);
  }

  StateDict step(const GivenGradients::GradientOf& gradients) {
    return model.backward(ddp, gradients);
  }

  GivenGradients model{mixed_shapes()};
  DistributedDataParallel ddp;
  std::shared_ptr<PowerSgdHook> hook;
};

using Doubles = std::vector<double>;

/// In the order of memory, which is that of Q.
Doubles doubles_in(const Tensor& tensor) {
  const auto floats = (tensor.ndim() == 4 ? tensor.permute({0, 2, 3, 1}) : tensor).to_vector();
  return {floats.begin(), floats.end()};
}

double relative_distance(const Doubles& actual, const Doubles& expected) {
  double distance = 0;
  for (size_t i = 0; i < expected.size(); ++i) distance += std::pow(actual.at(i) - expected[i], 2);
  return std::sqrt(distance /
                   std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0));
}

/// Algorithms 1 and 2 of the paper, for one matrix.
struct PaperPowerSgd {
  PaperPowerSgd(const Tensor& first_q, int64_t row_count, int workers)
      : rows(row_count), columns(first_q.size(1)), errors(workers, Doubles(rows * columns)) {
    for (int64_t k = 0; k < first_q.size(0); ++k) qs.push_back(doubles_in(first_q.select(0, k)));
  }

  Doubles step(std::vector<Doubles> deltas) {
    const auto workers = static_cast<double>(deltas.size());
    for (size_t w = 0; w < deltas.size(); ++w)
      std::ranges::transform(deltas[w], errors[w], deltas[w].begin(), std::plus());
    errors = deltas;
    Doubles update(rows * columns);
    std::vector<Doubles> ps;
    for (Doubles& q : qs) {
      Doubles p(rows);
      for (const Doubles& delta : deltas)
        each([&](auto at, auto i, auto j) { p[i] += delta[at] * q[j] / workers; });
      for (const Doubles& earlier : ps) {
        const double share = std::inner_product(p.begin(), p.end(), earlier.begin(), 0.0);
        for (int64_t i = 0; i < rows; ++i) p[i] -= share * earlier[i];
      }
      const double length = std::sqrt(std::inner_product(p.begin(), p.end(), p.begin(), 0.0));
      for (double& value : p) value /= length;
      ps.push_back(p);

      q = Doubles(columns);
      for (size_t w = 0; w < deltas.size(); ++w) {
        Doubles own(columns);
        each([&](auto at, auto i, auto j) { own[j] += deltas[w][at] * p[i]; });
        each([&](auto at, auto i, auto j) { errors[w][at] -= p[i] * own[j]; });
        for (int64_t j = 0; j < columns; ++j) q[j] += own[j] / workers;
      }
      each([&](auto at, auto i, auto j) { update[at] += p[i] * q[j]; });
    }
    return update;
  }

  void each(const auto& visit) const {
    for (int64_t at = 0; at < rows * columns; ++at) visit(at, at / columns, at % columns);
  }

  int64_t rows;
  int64_t columns;
  std::vector<Doubles> errors;
  std::vector<Doubles> qs;
};

void expect_the_papers_updates(ProcessGroup& group, int64_t rank) {
  constexpr int workers = 3;
  Compressing run(group, {.bucket_mb = 1e-3, .virtual_ranks = workers}, {.rank = rank});
  const StateDict start = run.hook->state_dict();
  constexpr int steps = 6;
  std::vector<StateDict> updates(steps);
  for (int step = 0; step < steps; ++step) updates[step] = run.step(noise_of_step(step));
  const StateDict end = run.hook->state_dict();
  if (group.rank() != 0) return;

  EXPECT_EQ(start.size(), 2 * (rank < 4 ? 4 : 3));
  for (const nn::NamedVariable& named : run.model.named_parameters()) {
    SCOPED_TRACE(named.name);
    const auto gradient = [&](int step, int worker) { return noise_of_step(step)(named, worker); };
    if (!start.contains(named.name + ".q")) {
      EXPECT_EQ(updates[1].at(named.name).to_vector(),
                ((gradient(1, 0) + gradient(1, 1) + gradient(1, 2)) / workers).to_vector());
      continue;
    }
    PaperPowerSgd paper(start.at(named.name + ".q"), named.variable.size(0), workers);
    for (int step = 0; step < steps; ++step) {
      const Doubles expected =
          paper.step({doubles_in(gradient(step, 0)), doubles_in(gradient(step, 1)),
                      doubles_in(gradient(step, 2))});
      EXPECT_LT(relative_distance(doubles_in(updates[step].at(named.name)), expected), 1e-4);
    }
    for (int worker = 0; worker < workers; ++worker) {
      const Tensor error = end.at(named.name + ".error").select(0, worker);
      EXPECT_LT(relative_distance(doubles_in(error), paper.errors[worker]), 1e-4);
    }
  }
}

TEST(PowerSgd, MatchesThePapersAlgorithmInFloat64) {
  on_ranks(2, [](ProcessGroup& group) {
    for (const int64_t rank : {1, 4, 5}) expect_the_papers_updates(group, rank);
  });
}

TEST(PowerSgd, HasOneResultOnAnyWorldSizeWithAnyBucketsAndAcrossAResume) {
  StateDict saved;
  std::string expected;
  on_ranks(1, [&](ProcessGroup& group) {
    Compressing run(group, {.virtual_ranks = 5});
    run.step(noise_of_step(0));
    saved = run.hook->state_dict();
    run.step(noise_of_step(1));
    expected = bytes_in(run.step(noise_of_step(2)));
  });
  const std::vector<DdpOptions> plans = {{SyncMode::naive, 0, 5},
                                         {SyncMode::overlap, 0, 5},
                                         {SyncMode::bucketed, 0.01, 5},
                                         {.virtual_ranks = 5}};
  for (int ranks = 2; ranks <= 5; ++ranks) {
    on_ranks(ranks, [&](ProcessGroup& group) {
      Compressing unbroken(group, plans[ranks - 2]);
      unbroken.step(noise_of_step(0));
      EXPECT_TRUE(bytes_in(unbroken.hook->state_dict()) ==
                  bytes_in(group.rank() == 0 ? saved : StateDict()));
      Compressing resumed(group, plans[5 - ranks]);
      resumed.hook->load_state_dict(saved);
      for (Compressing* run : {&unbroken, &resumed}) {
        run->step(noise_of_step(1));
        EXPECT_TRUE(bytes_in(run->step(noise_of_step(2))) == expected) << ranks << " ranks";
      }
    });
  }
}

TEST(PowerSgd, StartsFromAQThatTheSeedDecides) {
  on_ranks(1, [](ProcessGroup& group) {
    const auto start = [&](uint64_t seed) {
      return bytes_in(Compressing(group, {}, {.seed = seed}).hook->state_dict());
    };
    EXPECT_TRUE(start(1) == start(1));
    EXPECT_FALSE(start(1) == start(2));
  });
}

TEST(PowerSgd, LeavesItsStateAloneAfterAnOverflowAnywhere) {
  on_ranks(2, [](ProcessGroup& group) {
    Compressing run(group, {.bucket_mb = 0, .virtual_ranks = 3});
    run.step(noise_of_step(0));
    const std::string before = bytes_in(run.hook->state_dict());
    for (int culprit = 0; const char* name : {"bias", "conv", "wide"}) {
      const StateDict averaged = run.step([&](const nn::NamedVariable& named, int virtual_rank) {
        const Tensor gradient = noise_of_step(1)(named, virtual_rank);
        if (named.name == name && virtual_rank == culprit)
          gradient.as_strided({}, {}, 3).fill(std::numeric_limits<float>::infinity());
        return gradient;
      });
      EXPECT_FALSE(std::isfinite(sum(averaged.at(name)).item())) << "a scaler must see it";
      EXPECT_TRUE(bytes_in(run.hook->state_dict()) == before) << name;
      ++culprit;
    }
  });
}

TEST(PowerSgd, KeepsItsErrorsTrueWhenTheLossScaleChanges) {
  on_ranks(1, [](ProcessGroup& group) {
    Compressing plain(group);
    GivenGradients other({{"any", {1}}});
    nn::Sgd sgd(other.parameters());
    const nn::LossScaler scaler(other, sgd);
    Compressing scaled(group, {}, {.loss_scaler = &scaler});
    for (int step = 0; const double scale : {65536.0, 2.0, 0x1p60}) {
      scaler.state_dict().at("scale").fill(scale);
      StateDict unscaled = scaled.step([&](const nn::NamedVariable& named, int virtual_rank) {
        return noise_of_step(step)(named, virtual_rank) * scale;
      });
      for (auto& [name, gradient] : unscaled) gradient /= scale;
      EXPECT_TRUE(bytes_in(unscaled) == bytes_in(plain.step(noise_of_step(step++))));
    }
  });
}

TEST(PowerSgd, PassesOnGradientsOfLowRankAndRecoversFromZeros) {
  on_ranks(1, [](ProcessGroup& group) {
    Rng rng(1);
    const auto of_rank = [&](int64_t rank) {
      const Tensor left = randn({33, rank}, rng);
      return matmul(left, randn({rank, 19}, rng));
    };
    const Tensor one_element = Tensor::zeros({33, 19});
    one_element.select(0, 5).select(0, 7).fill(3);
    for (const Tensor& given :
         {one_element, Tensor::ones({33, 19}), of_rank(2), of_rank(4), of_rank(3) * 1e-25}) {
      Compressing run(group);
      const auto averaged = [&](const Tensor& gradient) {
        const auto only_linear = [&](const nn::NamedVariable& named, int /*virtual_rank*/) {
          return named.name == "linear" ? gradient : Tensor();
        };
        return doubles_in(run.step(only_linear).at("linear"));
      };
      EXPECT_THAT(averaged(given * 0), ::testing::Each(0));
      for (int step = 0; step < 3; ++step)
        EXPECT_LT(relative_distance(averaged(given), doubles_in(given)), 1e-4);
    }
  });
}

TEST(PowerSgd, KeepsTheErrorOfAParameterThatNoRankUses) {
  on_ranks(2, [](ProcessGroup& group) {
    Compressing run(group, {.virtual_ranks = 3});
    run.step(noise_of_step(0));
    const StateDict before = run.hook->state_dict();
    const StateDict averaged = run.step([](const nn::NamedVariable& named, int virtual_rank) {
      const bool is_used = named.name == "conv" && virtual_rank == 1;
      return is_used ? noise_of_step(1)(named, virtual_rank) : Tensor();
    });
    EXPECT_EQ(averaged.size(), 1);
    EXPECT_TRUE(std::isfinite(sum(averaged.at("conv")).item()));
    for (const auto& [name, tensor] : run.hook->state_dict())
      EXPECT_EQ(tensor.to_vector() != before.at(name).to_vector(), name.starts_with("conv"));
  });
}

TEST(PowerSgd, RefusesWhatDoesNotFit) {
  on_ranks(1, [](ProcessGroup& group) {
    Compressing run(group);
    EXPECT_REFUSED(PowerSgdHook(run.ddp, {.rank = 0}), "the rank must be at least 1");
    StateDict state = run.hook->state_dict();
    Compressing other(group, {.virtual_ranks = 2});
    EXPECT_REFUSED(other.hook->load_state_dict(state), ".error has the shape [1, ");
    EXPECT_REFUSED(run.hook->load_state_dict({}), "the state has no ");
    state["more"] = Tensor::zeros({});
    EXPECT_REFUSED(run.hook->load_state_dict(state), "it has no state more");
    other.ddp.register_comm_hook(run.hook);
    EXPECT_REFUSED(other.step(noise_of_step(0)), "made for another DistributedDataParallel");
  });
}

TEST(Bf16Compression, RoundsEachLeafAndNodeOnAnyWorldSize) {
  const auto rounded = [](const Tensor& x) { return x.to(DType::bfloat16).to(DType::float32); };
  for (const int ranks : {1, 2, 3, 5}) {
    on_ranks(ranks, [&](ProcessGroup& group) {
      GivenGradients model(mixed_shapes());
      DistributedDataParallel ddp(model, group, {.bucket_mb = 0.01 * ranks, .virtual_ranks = 5});
      ddp.register_comm_hook(std::make_shared<Bf16CompressHook>());
      model.backward(ddp, noise_of_step(0));
      const StateDict averaged = model.backward(ddp, noise_of_step(1));
      for (const nn::NamedVariable& named : model.named_parameters()) {
        const auto leaf = [&](int i) { return rounded(noise_of_step(1)(named, i)); };
        const Tensor four = rounded(rounded(leaf(0) + leaf(1)) + rounded(leaf(2) + leaf(3)));
        EXPECT_TRUE(averaged.at(named.name).to_vector() ==
                    rounded(rounded(four + leaf(4)) / 5).to_vector())
            << named.name << " on " << ranks;
      }
    });
  }
}

class ByteCounter final : public ProcessGroup {
 public:
  ByteCounter() : ProcessGroup({}) {}

  Work start(const Operation& operation) override {
    if (operation.kind == Operation::Kind::all_gather)
      Tensor(operation.gathered).copy_from(operation.tensor);
    bytes += operation.tensor.nbytes();
    return {};
  }

  size_t bytes = 0;
};

TEST(Compression, HandsTheGroupAHalfOrAFiftiethOfResNet18) {
  Rng rng;
  auto model = nn::resnet18({.classes = 10, .stem = nn::Stem::cifar}, rng);
  ByteCounter group;
  DistributedDataParallel ddp(model, group);
  const auto bytes_of_step = [&] {
    group.bytes = 0;
    ddp.track(sum(model.parameters().back())).backward();
    return group.bytes;
  };
  const size_t plain = bytes_of_step();
  EXPECT_GT(plain, 44'000'000);
  ddp.register_comm_hook(std::make_shared<Bf16CompressHook>());
  EXPECT_EQ(bytes_of_step(), plain / 2);
  ddp.register_comm_hook(std::make_shared<PowerSgdHook>(ddp));
  EXPECT_THAT(bytes_of_step(), ::testing::AllOf(::testing::Gt(0), ::testing::Le(plain / 50)));
}

}  // namespace
}  // namespace lockstep::dist
