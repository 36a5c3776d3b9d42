// The whole of a data-parallel training loop: ResNet18 on CIFAR-10.
//
//     lockstep launch -n 2 -- build/train_resnet DATA MODEL_FILE

#include <exception>
#include <filesystem>
#include <iostream>

#include <lockstep/data/cifar.h>
#include <lockstep/data/loader.h>
#include <lockstep/dist/ddp.h>
#include <lockstep/dist/init.h>
#include <lockstep/nn/loss.h>
#include <lockstep/nn/models.h>
#include <lockstep/nn/optimizers.h>

using namespace lockstep;

namespace {

void train(const std::filesystem::path& root, const std::filesystem::path& model_file) {
  auto group = dist::init_process_group();  // The rank and the size come from the environment.
  Rng rng(0);
  auto model = nn::resnet18({.classes = 10, .stem = nn::Stem::cifar}, rng);
  dist::DistributedDataParallel ddp(model, *group);
  nn::Sgd sgd(model.parameters(), {.lr = 0.1, .momentum = 0.9});

  data::Cifar10 cifar(root, data::Split::train);
  data::DistributedSampler sampler(cifar.size(),
                                   {.rank = group->rank(), .world_size = group->size()});
  data::Loader loader(cifar, sampler, {.batch_size = 128});

  for (int epoch = 0; epoch < 10; ++epoch) {
    for (const auto& [images, labels] : loader.epoch(epoch)) {
      sgd.zero_grad();
      nn::cross_entropy(ddp(images), labels).backward();
      sgd.step();
    }
    if (group->rank() == 0) std::cout << "finished epoch " << epoch << '\n' << std::flush;
  }
  if (group->rank() == 0) save_safetensors(model_file, {.tensors = model.state_dict()});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: train_resnet DATA MODEL_FILE\n";
    return 2;
  }
  try {
    train(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
