#include "train/validate.h"

#include "lockstep/autograd/autocast.h"

#include "train/device.h"

namespace lockstep::train {

std::optional<dist::ValidationResult> validate(Rank& rank, StopSignal* stop) {
  constexpr int64_t rounds_between_news = 10;
  if (!rank.datasets.validation) return std::nullopt;
  const data::Dataset& dataset = *rank.datasets.validation;
  dist::ProcessGroup& group = *rank.group;
  const int64_t batch_size = rank.config.val_batch_size;
  const data::ValidationSampler sampler(
      dataset.size(), {.batch_size = batch_size, .rank = group.rank(), .world_size = group.size()});
  data::Loader loader(dataset, sampler, rank.validation_loader_options());

  const Autocast autocast(compute_type(rank.config));
  dist::Validation validation(rank.model, group);
  data::Loader::Epoch batches = loader.epoch(0);
  // All ranks go round equally often, though the last round may have no batch for some.
  for (int64_t round = 0; round * batch_size * group.size() < dataset.size(); ++round) {
    if (stop != nullptr && (round == 0 ? stop->ask_now() : stop->ask_now_and_then()))
      return std::nullopt;
    if (round % rounds_between_news == rounds_between_news - 1) rank.share_bad_pictures();
    const std::optional<data::Batch> batch = batches.next();
    if (!batch) continue;
    rank.bad_pictures.note(dataset, *batch);
    if (!batch->indices.empty()) validation.score(batch->images, batch->labels, batch->indices);
  }
  rank.share_bad_pictures();
  return validation.finish();
}

}  // namespace lockstep::train
