#include "vision/datasets.h"

#include <iostream>

#include "lockstep/data/cifar.h"
#include "lockstep/data/mnist.h"
#include "lockstep/internal/table.h"
#include "lockstep/tensor/ops.h"

#include "vision/model_card.h"

namespace lockstep::vision {
namespace {

template <typename Set>
std::unique_ptr<data::TensorDataset> read(const std::string& root, data::Split split) {
  return std::make_unique<Set>(root, split);
}

std::vector<DatasetInfo> make_datasets() {
  using Name = data::DatasetName;
  const data::Normalization mnist{{0.1307}, {0.3081}};
  const data::Normalization cifar{{0.4914, 0.4822, 0.4465}, {0.2023, 0.1994, 0.2010}};
  const auto crop_and_flip =
      data::compose({data::random_crop(32, 4), data::random_horizontal_flip()});
  // clang-format off
  return {
    {"mnist", "mnist", 60'000, 10, 1, 28, mnist, read<data::Mnist>, Name::mnist},
    {"fashion-mnist", "mnist", 60'000, 10, 1, 28, mnist, read<data::FashionMnist>, Name::fashion_mnist},
    {"cifar10", "cifar", 50'000, 10, 3, 32, cifar, read<data::Cifar10>, Name::cifar10, crop_and_flip},
    {"cifar100", "cifar", 50'000, 100, 3, 32, cifar, read<data::Cifar100>, Name::cifar100, crop_and_flip},
    {"imagenet", "imagenet", 1'281'167, 1000, 3, 256, imagenet_card().normalization},
  };
  // clang-format on
}

const std::vector<DatasetInfo>& datasets() {
  static const std::vector<DatasetInfo> all = make_datasets();
  return all;
}

Tensor noise_pictures(const DatasetInfo& info, int64_t count) {
  Rng rng;
  const Tensor noise =
      rand({count, info.channels, info.side, info.side}, rng, {.layout = Layout::channels_last});
  return (noise * 256).to(DType::uint8);
}

/// It repeats a few pictures. As a TensorDataset, it reaches a GPU the way that CIFAR does.
class DummyDataset final : public data::TensorDataset {
 public:
  static constexpr int64_t distinct_pictures = 31;

  DummyDataset(const DatasetInfo& info, int64_t size)
      : TensorDataset(noise_pictures(info, distinct_pictures), Tensor::arange(distinct_pictures)),
        size_(size),
        classes_(info.classes) {}

  int64_t size() const override { return size_; }
  data::Sample get(int64_t index) const override {
    return {images().select(0, index % distinct_pictures), index % classes_};
  }
  std::string content_fingerprint() const override { return "dummy"; }

  std::vector<std::string> class_names() const override {
    std::vector<std::string> names(classes_);
    for (int64_t label = 0; label < classes_; ++label) names[label] = std::to_string(label);
    return names;
  }

 private:
  int64_t size_;
  int64_t classes_;
};

}  // namespace

const DatasetInfo& dataset_info(const std::string& name) {
  return internal::row_named(datasets(), name);
}

std::vector<std::string> dataset_names(const std::string& family) {
  std::vector<std::string> names = internal::names_in(datasets());
  if (family.empty()) return names;
  std::erase_if(names, [&](const auto& name) { return dataset_info(name).family != family; });
  return names;
}

void print_progress(const std::string& line) {
  std::cerr << line + "\n";
}

std::unique_ptr<data::Dataset> dummy_dataset(const DatasetInfo& info, data::Split split) {
  return std::make_unique<DummyDataset>(info,
                                        split == data::Split::train ? info.training_samples : 200);
}

}  // namespace lockstep::vision
