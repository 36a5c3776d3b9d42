#include "train/validate.h"

#include "lockstep/autograd/autocast.h"

#include "train/device.h"

namespace lockstep::train {

std::optional<dist::ValidationResult> validate(Rank& rank, StopSignal* stop) {
  if (!rank.datasets.validation) return std::nullopt;
  const data::Dataset& dataset = *rank.datasets.validation;
  dist::ProcessGroup& group = *rank.group;
  const int64_t batch_size = rank.config.val_batch_size;
  const data::ValidationSampler sampler(
      dataset.size(), {.batch_size = batch_size, .rank = group.rank(), .world_size = group.size()});
  data::Loader loader(dataset, sampler,
                      {.batch_size = batch_size,
                       .workers = rank.config.workers,
                       .normalize = rank.app.normalization,
                       .device = group.device()});

  const Autocast autocast(compute_type(rank.config));
  dist::Validation validation(rank.model, group);
  data::Loader::Epoch batches = loader.epoch(0);
  // All ranks go round equally often, though the last round may have no batch for some.
  for (int64_t dealt = 0; dealt < dataset.size(); dealt += batch_size * group.size()) {
    if (stop != nullptr && (dealt == 0 ? stop->ask_now() : stop->ask_now_and_then()))
      return std::nullopt;
    if (const auto batch = batches.next())
      validation.score(batch->images, batch->labels, batch->indices);
  }
  return validation.finish();
}

}  // namespace lockstep::train
