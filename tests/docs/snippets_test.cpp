// The C++ blocks of the pages, word for word, and what the pages say of them.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <thread>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/autograd/gradcheck.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/data/cifar.h"
#include "lockstep/data/image_folder.h"
#include "lockstep/data/loader.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/dist/validation.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/loss_scaler.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/tensor/ops.h"

#include "dist/ranks.h"
#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

/// Each call gives the same first weights.
nn::Sequential small_classifier(double dropout = 0) {
  Rng rng(1);
  return nn::Sequential{nn::Flatten(), nn::Dropout(dropout, rng),
                        nn::Linear({.in = 12, .out = 3}, rng)};
}

struct Samples {
  Tensor images;
  Tensor labels;
};

Samples made_up(int64_t count, int seed) {
  Rng rng(seed);
  return {randn({count, 3, 2, 2}, rng), argmax(randn({count, 3}, rng), 1)};
}

std::vector<float> weights_of(const nn::Module& model) {
  return model.parameters().front().value().to_vector();
}

std::vector<float> gradient_of(const nn::Module& model) {
  return model.parameters().front().grad().to_vector();
}

/// What one process gets from a single batch of all the parts.
std::vector<float> gradient_over(const Samples& first, const Samples& second) {
  auto model = small_classifier();
  nn::cross_entropy(model(cat({first.images, second.images}, 0)),
                    cat({first.labels, second.labels}, 0))
      .backward();
  return gradient_of(model);
}

TEST(LibraryPage, WritingToAViewChangesTheTensor) {
  Rng rng(0);
  Tensor x = randn({2, 3}, rng);
  Tensor y = softmax(matmul(x, x.transpose(0, 1)) / 2, -1);
  x.select(0, 1) *= 10;
  std::cout << y << '\n' << sum(x).item() << '\n';

  Rng again(0);
  EXPECT_FLOAT_EQ(x.to_vector()[3], 10 * randn({2, 3}, again).to_vector()[3]);
  EXPECT_NEAR(sum(y).item(), 2, 1e-5);
}

TEST(LibraryPage, BackwardLeavesTheGradient) {
  const Tensor x = Tensor::ones({2, 3});

  Variable w = Variable::parameter(Tensor::ones({3}));
  sum(tanh(w * x)).backward();
  std::cout << w.grad() << '\n';

  EXPECT_NEAR(w.grad().to_vector()[0], 2 / std::pow(std::cosh(1), 2), 1e-5);
}

Variable softplus(const Variable& x) {
  return autograd::record("softplus", log(1 + exp(x.value())), {x}, {x.value()},
                          [](const autograd::Context& context) -> autograd::Gradients {
                            return {context.grad() * sigmoid(context.saved(0))};
                          });
}

TEST(LibraryPage, AFunctionOfOnesOwnPassesGradcheck) {
  const Tensor x = made_up(1, 0).images;

  const auto check = autograd::gradcheck([](const auto& in) { return softplus(in[0]); }, {x});
  if (!check) std::cerr << check.message << '\n';

  EXPECT_TRUE(check);
}

TEST(LibraryPage, ASequentialFitsMnistAndIsSaved) {
  const TempFolder folder;
  const auto before = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  Rng rng(0);

  // NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
  nn::Sequential net{nn::Conv2d({.in = 1, .out = 8, .kernel = 3}, rng),
                     nn::BatchNorm2d({.channels = 8, .relu = true}),
                     nn::MaxPool2d(),
                     nn::Flatten(),
                     nn::Dropout(0.2, rng),
                     nn::Linear({.in = 8 * 13 * 13, .out = 10}, rng)};
  // NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
  save_safetensors("net.safetensors", {.tensors = net.state_dict()});
  net.load_state_dict(load_safetensors("net.safetensors").tensors);

  std::filesystem::current_path(before);
  EXPECT_EQ(net(randn({2, 1, 28, 28}, rng)).value().shape(), Shape({2, 10}));
  EXPECT_EQ(load_safetensors(folder / "net.safetensors").tensors.at("0.weight").to_vector(),
            weights_of(net));
}

TEST(DataPage, TheLoaderGivesARankItsShare) {
  const TempFolder folder;
  const std::string record(1 + 3 * 32 * 32, '\3');
  for (const std::string number : {"1", "2", "3", "4", "5"}) {
    write_file(folder / ("data_batch_" + number + ".bin"), record);
  }
  const auto& root = folder.path();
  const int rank = 1;
  const int world_size = 2;
  const int epoch = 0;
  std::vector<Shape> shapes;

  data::Cifar10 train(root, data::Split::train);
  data::DistributedSampler sampler(train.size(), {.rank = rank, .world_size = world_size});
  data::Loader loader(
      train, sampler,
      {.batch_size = 128,
       .transform = data::compose({data::random_crop(32, 4), data::random_horizontal_flip()}),
       .normalize = {.mean = {0.4914, 0.4822, 0.4465}, .std = {0.2023, 0.1994, 0.2010}}});

  for (const auto& [images, labels] : loader.epoch(epoch)) {
    shapes.push_back(images.shape());
    EXPECT_EQ(sum(labels).item(), 3 * 3);
  }

  EXPECT_THAT(shapes, ElementsAre(Shape({3, 3, 32, 32})));
}

TEST(ImageFoldersPage, ValidationTakesTheLabelsOfTraining) {
  const TempFolder folder;
  for (const char* name : {"train/cat/001.jpg", "train/dog/puppies/002.png", "val/dog/003.JPEG"}) {
    write_file(folder / name, "P6 2 2 255\ntwelve bytes");
  }
  const auto& root = folder.path();

  data::ImageFolder train(data::find_split(root, data::Split::train));
  data::ImageFolder val(data::find_split(root, data::Split::test),
                        {.classes = train.class_names()});

  auto augment = data::compose({data::random_resized_crop(224), data::random_horizontal_flip()});
  auto validate = data::compose({data::resize(256), data::center_crop(224)});

  Rng rng(0);
  EXPECT_EQ(val.get(0).label, 1);
  EXPECT_EQ(augment(train.get(1).image, rng).shape(), Shape({3, 224, 224}));
  EXPECT_EQ(validate(val.get(0).image, rng).shape(), Shape({3, 224, 224}));
}

TEST(DistributedPage, BackwardReturnsWithTheGradientsAveraged) {
  const auto expected = gradient_over(made_up(4, 0), made_up(4, 1));
  on_ranks(2, [&](dist::ProcessGroup& ranks) {
    auto* group = &ranks;
    auto model = small_classifier();
    const auto [images, labels] = made_up(4, group->rank());

    dist::DistributedDataParallel ddp(model, *group, {.sync = dist::SyncMode::overlap});
    nn::cross_entropy(ddp(images), labels).backward();

    EXPECT_THAT(gradient_of(model), Pointwise(FloatNear(1e-5), expected));
  });
}

TEST(DistributedPage, NoSyncAveragesTheSums) {
  const auto expected = gradient_over(made_up(4, 0), made_up(4, 1));
  on_ranks(2, [&](dist::ProcessGroup& group) {
    auto model = small_classifier();
    dist::DistributedDataParallel ddp(model, group);
    const Samples all = made_up(4, group.rank());
    const auto loss_of = [&](int64_t start) {
      return nn::cross_entropy(ddp(all.images.slice(0, start, start + 2)),
                               all.labels.slice(0, start, start + 2));
    };
    const int64_t first_half = 0;
    const int64_t second_half = 2;

    {
      const auto local_only = ddp.no_sync();
      (loss_of(first_half) / 2).backward();
    }
    (loss_of(second_half) / 2).backward();

    EXPECT_THAT(gradient_of(model), Pointwise(FloatNear(1e-5), expected));
  });
}

TEST(DistributedPage, ValidationScoresEachSampleOnce) {
  const Samples samples = made_up(250, 0);
  const data::TensorDataset test(samples.images, samples.labels);
  on_ranks(2, [&](dist::ProcessGroup& ranks) {
    auto* group = &ranks;
    const int rank = group->rank();
    const int size = group->size();
    auto model = small_classifier();

    data::ValidationSampler sampler(test.size(),
                                    {.batch_size = 100, .rank = rank, .world_size = size});
    data::Loader loader(test, sampler, {.batch_size = 100});
    const auto result = dist::validate(model, loader.epoch(0), *group);

    EXPECT_EQ(result.samples, 250);
    EXPECT_NEAR(result.loss,
                nn::cross_entropy(model(samples.images), samples.labels).value().item(), 1e-5);
  });
}

TEST(SameBitsPage, TheLoopGivesTheWeightsOfFiveRanks) {
  std::vector<std::vector<float>> weights;
  for (const int ranks : {5, 2}) {
    on_ranks(ranks, [&](dist::ProcessGroup& own_group) {
      auto* group = &own_group;
      auto model = small_classifier(0.5);
      nn::Sgd sgd(model.parameters(), {.lr = 0.1});
      const Rng rng(0);
      const int step = 0;
      const auto next_batch_of = [](int shard) { return made_up(4, shard); };

      dist::DistributedDataParallel ddp(model, *group, {.virtual_ranks = 5});
      sgd.zero_grad();
      for (const int shard : ddp.own_virtual_ranks()) {
        const auto [images, labels] = next_batch_of(shard);
        model.reseed(rng.fork(step).fork(shard));
        nn::cross_entropy(ddp(images), labels).backward();
      }
      sgd.step();

      if (group->rank() == 0) weights.push_back(weights_of(model));
    });
  }
  EXPECT_EQ(weights.at(0), weights.at(1));
  EXPECT_NE(weights.at(0), weights_of(small_classifier()));
}

TEST(CudaPage, TheScaledLoopFollowsTheGradient) {
  const Samples samples = made_up(128, 0);
  const data::TensorDataset cifar(samples.images, samples.labels);
  const data::DistributedSampler sampler(cifar.size());
  auto model = small_classifier();

  auto group = dist::init_process_group({.device = dist::DeviceChoice::automatic});
  model.to(group->device());
  dist::DistributedDataParallel ddp(model, *group);
  nn::Sgd sgd(model.parameters(), {.lr = 0.1});
  nn::LossScaler scaler(model, sgd);
  data::Loader loader(cifar, sampler, {.batch_size = 128, .device = group->device()});

  for (const auto& [images, labels] : loader.epoch(0)) {
    const Autocast autocast(DType::float16, model.parameters());  // Casts them in one launch.
    sgd.zero_grad();
    scaler.begin_step();
    scaler.scale(nn::cross_entropy(ddp(images), labels)).backward();
    scaler.step();
  }

  auto plain = small_classifier();
  nn::cross_entropy(plain(samples.images), samples.labels).backward();
  nn::Sgd(plain.parameters(), {.lr = 0.1}).step();
  EXPECT_THAT(weights_of(model), Pointwise(FloatNear(2e-4), weights_of(plain)));
}

void compute_while_rank_1_fails() {
  setenv("RANK", "0", 1);
  setenv("WORLD_SIZE", "2", 1);
  setenv("MASTER_ADDR", "127.0.0.1", 1);
  setenv("MASTER_PORT", std::to_string(free_port()).c_str(), 1);
  const std::jthread other([] {
    try {
      const auto group = dist::init_process_group({.rank = 1, .world_size = 2});
      throw std::runtime_error("rank 1 gives up");
    } catch (const std::runtime_error& error) {
      std::cerr << error.what() << '\n';
    }
  });

  auto group = dist::init_process_group({.on_failure = [](const std::string& cause) {
    std::fprintf(stderr, "error: %s\n", cause.c_str());
    std::_Exit(1);
  }});

  std::this_thread::sleep_for(std::chrono::minutes(1));
}

TEST(FailuresPage, ABusyRankHearsOfTheFailure) {
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(compute_while_rank_1_fails(), ::testing::ExitedWithCode(1),
              "error: lost the connection to rank 1");
}

}  // namespace
}  // namespace lockstep::testing
