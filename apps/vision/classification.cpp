#include "vision/classification.h"

#include <algorithm>

#include "lockstep/internal/check.h"

#include "vision/airbench.h"
#include "vision/architectures.h"
#include "vision/augmentation.h"
#include "vision/balance.h"
#include "vision/finetune.h"
#include "vision/flags.h"
#include "vision/network.h"
#include "vision/pictures.h"
#include "vision/scores.h"
#include "vision/splits.h"
#include "vision/tta.h"

namespace lockstep::vision {
namespace {

using internal::reject;
using train::Context;
using train::Options;

constexpr uint64_t balance_stream = 95;

/// Batch norm needs two values, and a small photo shrinks to one.
void require_enough_for_batch_norm(const Options& options, const train::Plan& plan) {
  if (options.sync_bn || options.get<bool>("freeze-backbone")) return;
  if (options.batch_size > 1 && plan.samples_per_epoch % options.batch_size != 1) return;
  const int64_t stride = architecture_of(options).stride_of_batch_norm;
  const std::map<int64_t, int64_t> sizes =
      image_sizes(options.get<std::string>("image-size"), options.get<std::string>("arch"));
  for (auto part = std::prev(sizes.upper_bound(options.start_epoch));
       part != sizes.end() && part->first < options.epochs; ++part) {
    const int64_t first_step = std::max(part->first, options.start_epoch) * plan.steps_per_epoch;
    const int64_t steps_to_single = options.batch_size == 1 ? 1 : plan.steps_per_epoch;
    if (part->second > stride || first_step + steps_to_single > plan.last_step) continue;
    reject(
        "a batch would have a single sample, too few for batch norm at an --image-size of {} or "
        "less; choose another --batch-size, or add --drop-last",
        stride);
  }
}

/// Follows --image-size, evens out the classes, and deals with bad pictures.
class ClassifierCallback final : public train::Callback {
 public:
  void on_setup(Context& run) override {
    if (run.options().evaluate || !pictures->info().is_folders()) return;
    const train::Plan& plan = run.plan();
    require_enough_for_batch_norm(run.options(), plan);
    const int64_t latest_step = std::max(run.steps_done() - 1, plan.first_step);
    pictures->prepare_for(latest_step / plan.steps_per_epoch, run.options(), run.data());
  }

  void on_start(Context& run) override {
    const std::optional<Folders>& folders = pictures->folders();
    if (!folders) return;
    warn_of_duplicates(run, *folders);
    const auto tau = run.options().get<double>("logit-adjustment");
    if (const std::optional<data::ImageFolder>& all = folders->train; all && tau > 0)
      offsets = logit_offsets(samples_by_class(*all), tau).to(run.group().device());
  }

  void on_epoch_start(Context& run) override {
    pictures->prepare_for(run.epochs_done(), run.options(), run.data());
    const std::optional<Folders>& folders = pictures->folders();
    if (!folders || !folders->train) return;
    const data::ImageFolder& all = *folders->train;
    if (!run.options().get<bool>("balanced")) return;
    // A picture's copies have different indices, and so are augmented differently.
    const Rng rng = Rng(run.options().seed).fork(balance_stream);
    run.data().train = all.subset(balanced_draw(samples_by_class(all), run.epochs_done(), rng));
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
  Tensor offsets;                      ///< Undefined without --logit-adjustment.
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
                      .loss =
                          [callback](nn::Module& model, const data::Batch& batch, Rng& rng,
                                     const Options& options) {
                            return augmented_loss(model, batch, rng, options, callback->offsets);
                          },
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
  if (usual.is_folders()) return with_finetune(with_tta(task));
  return usual.family == "cifar" ? with_airbench(with_tta(task)) : with_tta(task);
}

}  // namespace lockstep::vision
