#include "vision/airbench.h"

#include <algorithm>
#include <utility>

#include "lockstep/tensor/indexing.h"

#include "vision/augmentation.h"

namespace lockstep::vision {
namespace {

constexpr const char* airbench_name = "airbench94";
constexpr double muon_lr = 0.24;
constexpr int64_t largest_shift = 2;

bool is_airbench(const train::Options& options, const char* flag) {
  return options.get<std::string>(flag) == airbench_name;
}

bool shifts_and_flips(const train::Options& options) {
  return is_airbench(options, "recipe") && !options.get<bool>("no-augment");
}

/// Each picture is flipped or not by one coin toss, and gets reflected edges. What is left for
/// each epoch is a crop and a flip, which a GPU does by itself.
class PaddedPictures final : public data::TensorDataset {
 public:
  static PaddedPictures from(const data::Dataset& pictures, Rng rng) {
    const Shape one = pictures.get(0).image.shape();
    Tensor images = Tensor::empty(
        {pictures.size(), one[0], one[1] + 2 * largest_shift, one[2] + 2 * largest_shift},
        {.dtype = DType::uint8, .layout = Layout::channels_last});
    const data::Transform flip = data::random_horizontal_flip();
    std::vector<int64_t> labels(pictures.size());
    for (int64_t i = 0; i < pictures.size(); ++i) {
      const data::Sample sample = pictures.get(i);
      images.select(0, i).copy_from(
          pad(flip(sample.image, rng), {largest_shift, largest_shift, largest_shift, largest_shift},
              {.mode = PadMode::reflect}));
      labels[i] = sample.label;
    }
    return {images, Tensor::from(labels), pictures};
  }

  /// Runs with other seeds still have the same data.
  std::string content_fingerprint() const override { return fingerprint_; }

 private:
  PaddedPictures(const Tensor& images, const Tensor& labels, const data::Dataset& original)
      : TensorDataset(images, labels, original.class_names()),
        fingerprint_(original.content_fingerprint()) {}

  std::string fingerprint_;
};

/// Shifts the PaddedPictures, and mirrors all of them in every other epoch.
class AlternatingFlip final : public train::Callback {
 public:
  void on_epoch_start(train::Context& run) override {
    if (!shifts_and_flips(run.options())) return;
    const Tensor padded = run.data().train->get(0).image;
    run.data().train_transform = with_auto_augment(
        data::compose({data::random_crop({padded.size(1) - 2 * largest_shift,
                                          padded.size(2) - 2 * largest_shift}),
                       data::random_horizontal_flip(run.epochs_done() % 2 == 1 ? 1 : 0)}),
        run.options());
  }
};

std::vector<nn::ParameterGroup> airbench_groups(nn::Module& network,
                                                const train::Options& options) {
  if (!is_airbench(options, "recipe") || !is_airbench(options, "arch") ||
      options.optimizer != "muon")
    return {};
  // The recipe's rates are for a loss that is summed over the step's samples. Ours is their mean.
  const auto samples = static_cast<double>(options.batch_size * options.accumulate *
                                           options.virtual_ranks.value_or(1));
  const auto sgd_at = [&](double lr) {
    return nn::ParameterGroup{.lr_scale = lr * samples / muon_lr,
                              .weight_decay = 0.004 / (lr * samples),
                              .momentum = 0.85,
                              .muon = nn::MuonRule::sgd};
  };
  nn::ParameterGroup biases = sgd_at(0.053);
  nn::ParameterGroup head = sgd_at(0.67);
  nn::ParameterGroup filters{.muon = nn::MuonRule::rescale_and_orthogonalize};
  nn::ParameterGroup whitening_bias = biases;
  const auto take_decay = [&](nn::ParameterGroup& group, const char* flag) {
    if (options.is_set(flag)) group.weight_decay = options.get<double>(flag) / samples;
  };
  take_decay(biases, "norm-weight-decay");
  take_decay(biases, "bias-weight-decay");
  take_decay(whitening_bias, "bias-weight-decay");
  // It reaches 0 when the others have lost 3/8 of their rate. A warm-up would pass for such a loss.
  if (options.warmup_epochs == 0) {
    whitening_bias.adjust_lr = [start = options.lr](double lr) {
      return std::max(0.0, start - (start - lr) * 8 / 3);
    };
  }

  for (const auto& [name, parameter] : network.named_parameters()) {
    if (name == "whiten.bias") {
      whitening_bias.parameters.push_back(parameter);
    } else if (name == "head.weight") {
      head.parameters.push_back(parameter);
    } else if (parameter.requires_grad()) {
      (name.ends_with(".bias") ? biases : filters).parameters.push_back(parameter);
    }
  }
  return {whitening_bias, biases, head, filters};
}

train::Options airbench_defaults() {
  return {.optimizer = "muon",
          .lr = muon_lr,
          .momentum = 0.6,
          .nesterov = true,
          .lr_schedule = "linear",
          .epochs = 8,
          .global_batch_size = 2000,
          .print_freq = 5,
          .extra = {{"arch", airbench_name}, {"label-smoothing", 0.2}, {"tta", true}}};
}

}  // namespace

train::Task with_airbench(train::Task task) {
  task.data = [plain = task.data](train::Setup& setup) {
    train::Data data = plain(setup);
    if (data.train && data.train->size() > 0 && shifts_and_flips(setup.options))
      data.train = PaddedPictures::from(*data.train, Rng(setup.options.seed).fork(94));
    return data;
  };
  task.parameter_groups = airbench_groups;
  task.callbacks.emplace_back(AlternatingFlip());
  task.recipes.push_back({airbench_name, airbench_defaults()});
  return task;
}

}  // namespace lockstep::vision
