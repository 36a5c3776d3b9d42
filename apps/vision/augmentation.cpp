#include "vision/augmentation.h"

#include <string>
#include <utility>

#include "lockstep/autograd/ops.h"
#include "lockstep/data/augmentation.h"
#include "lockstep/internal/check.h"
#include "lockstep/nn/loss.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::vision {
namespace {

bool auto_augments(const train::Options& options) {
  return options.get<std::string>("auto-augment") != "none";
}

}  // namespace

void check_augmentation_flags(const train::Options& options) {
  if (!options.get<bool>("no-augment")) return;
  if (auto_augments(options)) internal::reject("give --no-augment or --auto-augment, not both");
  for (const char* flag : {"random-erase", "mixup-alpha", "cutmix-alpha"}) {
    if (options.get<double>(flag) > 0)
      internal::reject("give --no-augment or --{}, not both", flag);
  }
}

data::Transform with_auto_augment(data::Transform base, const train::Options& options) {
  if (!auto_augments(options)) return base;
  if (!base) return data::trivial_augment_wide();
  return data::compose({std::move(base), data::trivial_augment_wide()});
}

Variable augmented_loss(nn::Module& model, const data::Batch& batch, Rng& rng,
                        const train::Options& options, const Tensor& logit_offsets) {
  const auto logits_of = [&](const Tensor& pictures) {
    const Variable logits = model(pictures);
    return logit_offsets.defined() ? logits.to(DType::float32) + Variable(logit_offsets) : logits;
  };
  const nn::CrossEntropyOptions each{options.get<double>("label-smoothing"), nn::Reduction::none};
  const data::MixOptions mix{options.get<double>("mixup-alpha"),
                             options.get<double>("cutmix-alpha")};
  Tensor images = batch.images;
  if (const auto probability = options.get<double>("random-erase"); probability > 0)
    images = data::random_erasing(images, rng, {probability});
  if (mix.mixup_alpha == 0 && mix.cutmix_alpha == 0)
    return nn::cross_entropy(logits_of(images), batch.labels, each);

  const data::MixedBatch mixed = data::mix_batch(images, batch.labels, rng, mix);
  // In 16 bits, each loss's gradient would be rounded before they are added.
  const Variable logits = logits_of(mixed.images).to(DType::float32);
  return nn::cross_entropy(logits, mixed.labels, each) * mixed.lambda +
         nn::cross_entropy(logits, mixed.partner_labels, each) * (1 - mixed.lambda);
}

}  // namespace lockstep::vision
