#include "vision/classification.h"

#include <algorithm>

#include "lockstep/internal/check.h"

#include "vision/airbench.h"
#include "vision/architectures.h"
#include "vision/augmentation.h"
#include "vision/flags.h"
#include "vision/network.h"
#include "vision/pictures.h"
#include "vision/scores.h"
#include "vision/tta.h"

namespace lockstep::vision {
namespace {

using internal::reject;
using train::Context;
using train::Options;

/// Batch norm needs two values, and a small photo shrinks to one.
void require_enough_for_batch_norm(const Options& options, const train::Plan& plan) {
  const int64_t stride = architecture_of(options).stride_of_batch_norm;
  const bool reaches_single_sample =
      options.batch_size == 1 || (plan.samples_per_epoch % options.batch_size == 1 &&
                                  plan.last_step - plan.first_step >= plan.steps_per_epoch);
  const int64_t size = image_size_in_epoch(options.get<std::string>("image-size"),
                                           options.get<std::string>("arch"), options.start_epoch);
  if (options.sync_bn || !reaches_single_sample || size > stride) return;
  reject(
      "a batch would have a single sample, too few for batch norm at an --image-size of {} or "
      "less; choose another --batch-size, or add --drop-last",
      stride);
}

/// Follows --image-size, and deals with bad pictures.
class ClassifierCallback final : public train::Callback {
 public:
  void on_setup(Context& run) override {
    if (run.options().evaluate || !pictures->info().is_folders()) return;
    const train::Plan& plan = run.plan();
    require_enough_for_batch_norm(run.options(), plan);
    const int64_t latest_step = std::max(run.steps_done() - 1, plan.first_step);
    pictures->prepare_for(latest_step / plan.steps_per_epoch, run.options(), run.data());
  }

  void on_epoch_start(Context& run) override {
    pictures->prepare_for(run.epochs_done(), run.options(), run.data());
  }

  void on_skip(Context& run, const std::string& cause) override {
    if (run.options().get<bool>("skip-bad-images")) return;
    reject("{}; `lockstep data` lists all such files, and --skip-bad-images passes over them",
           cause);
  }

  void on_validation_end(Context& run, const train::Scores& scores) override {
    if (run.options().evaluate && scores.samples == 0 && !run.skipped_samples().empty())
      reject("none of the validation pictures can be read");
  }

  void on_end(Context& run, const train::Result& result) override {
    if (result.interrupt) return;
    if (!pictures->info().is_folders() || !run.options().get<bool>("skip-bad-images")) return;
    const size_t count = run.skipped_samples().size();
    run.print(fmt::format("skipped {} bad picture{}, listed in summary.json", count,
                          count == 1 ? "" : "s"));
  }

  std::unique_ptr<Pictures> pictures;  ///< Made by the task's data function.
};

}  // namespace

train::Task classification(const std::string& dataset, const std::string& arch) {
  const DatasetInfo& usual = dataset_info(dataset);
  const auto callback = std::make_shared<ClassifierCallback>();
  train::Task task = {.data =
                          [callback, &usual](train::Setup& setup) {
                            callback->pictures = std::make_unique<Pictures>(usual, setup);
                            return setup.data;
                          },
                      .model =
                          [callback](Rng& rng, train::Setup& setup) {
                            return make_network(rng, setup, *callback->pictures);
                          },
                      .loss = augmented_loss,
                      .capturable = true,
                      .flags = classifier_flags(usual, arch),
                      .configure = [&usual](Options& options) { check_flags(usual, options); },
                      .initial_weights = [&usual](const Options& options) -> std::filesystem::path {
                        if (!usual.is_folders() || !options.get<bool>("pretrained")) return {};
                        return data::download_weights(architecture_of(options).pretrained,
                                                      {.on_progress = print_progress});
                      },
                      .callbacks = {callback},
                      .sample_noun = "images"};
  task = with_scores(task, [callback]() -> const ModelCard& { return callback->pictures->card(); });
  return usual.family == "cifar" ? with_airbench(with_tta(task)) : with_tta(task);
}

}  // namespace lockstep::vision
