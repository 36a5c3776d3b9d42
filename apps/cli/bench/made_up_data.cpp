#include "bench/made_up_data.h"

#include <optional>
#include <utility>

#include "vision/architectures.h"
#include "vision/model_card.h"

namespace lockstep::cli::bench {
namespace {

data::Transform transform_of(const Request& request) {
  if (request.dataset == "imagenet") {
    vision::ModelCard card;
    card.set_photo_size(request.image_size);
    if (request.no_augment) return card.validation_transform();
    return data::compose({data::random_resized_crop(card.crop), data::random_horizontal_flip()});
  }
  if (request.dataset == "mnist" || request.no_augment) return nullptr;
  return data::compose({data::random_crop(32, 4), data::random_horizontal_flip()});
}

}  // namespace

const vision::DatasetInfo& data_shape_of(const Request& request) {
  return vision::dataset_info(request.dataset);
}

nn::Sequential make_model(const Request& request, Device device) {
  const vision::DatasetInfo& data = data_shape_of(request);
  Rng rng;
  nn::Sequential model =
      vision::architecture(request.arch).build({data.classes, data.channels, data.stem()}, rng);
  model.to(device);
  return model;
}

MadeUpData::MadeUpData(const Request& request, const dist::Membership& self)
    : dataset_(vision::dummy_dataset(data_shape_of(request), data::Split::train)),
      sampler_(dataset_->size(), {.rank = self.rank, .world_size = self.size}),
      loader_(*dataset_, sampler_,
              {.batch_size = request.batch_size,
               .drop_last = true,
               .workers = request.workers,
               .transform = transform_of(request),
               .normalize = {.mean = {0.5}, .std = {0.3}},
               .device = self.device}),
      batches_(loader_.epoch(epoch_)) {}

data::Batch MadeUpData::next_batch() {
  std::optional<data::Batch> batch = batches_.next();
  while (!batch) {
    batches_ = loader_.epoch(++epoch_);
    batch = batches_.next();
  }
  return *std::move(batch);
}

}  // namespace lockstep::cli::bench
