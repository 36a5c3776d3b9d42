#include "loop/workers.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "lockstep/data/image_folder.h"

namespace lockstep::train {
namespace {

bool reads_folders(const Data& data) {
  return dynamic_cast<const data::ImageFolder*>(data.train.get()) != nullptr ||
         dynamic_cast<const data::ImageFolder*>(data.validation.get()) != nullptr;
}

/// As it travels to the GPU, by the first sample that can be read. Zero if none is found.
size_t bytes_per_sample(const data::Dataset* dataset, const data::Transform& transform) {
  constexpr int64_t most_tries = 16;
  for (int64_t i = 0; dataset != nullptr && i < std::min(dataset->size(), most_tries); ++i) {
    try {
      data::Sample sample = internal::read_sample(*dataset, i);
      Rng rng;
      if (transform && sample.image.defined()) sample.image = transform(sample.image, rng);
      size_t bytes = sizeof(sample.label) + (sample.image.defined() ? sample.image.nbytes() : 0);
      for (const auto& [name, tensor] : sample.tensors) bytes += tensor.nbytes();
      return bytes;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the loader will report it.
    }
  }
  return 0;
}

int64_t affordable_workers(const Data& data, const Options& options, LoadingBudget budget) {
  constexpr int most_workers = 16;
  // Each worker is two batches ahead in each set, in pinned memory and again on the GPU.
  const size_t bytes_per_worker =
      2 *
      (options.batch_size * bytes_per_sample(data.train.get(), data.train_transform) +
       options.val_batch_size * bytes_per_sample(data.validation.get(), data.validation_transform));
  if (bytes_per_worker == 0) return 0;
  const size_t bytes = std::min(budget.gpu_bytes / 32, size_t{2} << 30);
  return std::min<int64_t>(
      {budget.cores, most_workers, static_cast<int64_t>(bytes / bytes_per_worker)});
}

}  // namespace

Task with_workers_for_gpu(Task task, LoadingBudget budget) {
  if (task.defaults.workers == 0) return task;
  // Other data may never have been read by two threads.
  const bool is_threaded = task.defaults.workers > 1;
  task.data = [make_data = std::move(task.data), is_threaded, budget](Setup& setup) {
    Options& options = setup.options;
    const int64_t usual = options.workers;
    Data data = make_data(setup);
    if (options.workers == usual && (is_threaded || reads_folders(data)))
      options.workers = std::max(usual, affordable_workers(data, options, budget));
    return data;
  };
  return task;
}

}  // namespace lockstep::train
