#include "vision/classification.h"

#include <algorithm>
#include <map>

#include "lockstep/dist/validation.h"
#include "lockstep/internal/check.h"

#include "vision/airbench.h"
#include "vision/architectures.h"
#include "vision/augmentation.h"
#include "vision/flags.h"
#include "vision/pictures.h"
#include "vision/tta.h"

namespace lockstep::vision {
namespace {

using internal::reject;
using train::Context;
using train::Options;

const Architecture& architecture_of(const Options& options) {
  return architecture(options.get<std::string>("arch"));
}

/// Training fits the head to the data. An evaluation keeps it: a fresh one would score by chance.
int64_t choose_outputs(train::Setup& setup, const Pictures& pictures) {
  const std::vector<std::string>& names = pictures.card().classes;
  const int64_t classes = std::ssize(names);
  if (!setup.weights) return classes;
  const std::optional<ModelCard> card = card_of(*setup.weights);
  const Tensor head = architecture_of(setup).head_in(setup.weights->tensors);
  const int64_t stored = head.defined() ? head.size(0) : 0;
  if (stored == classes && card && card->classes != names)
    setup.notes.emplace_back(
        "the weights' head was trained on as many classes, but with other names");
  if (!setup.options.evaluate || stored == 0 || stored == classes) return classes;
  if (stored < classes)
    reject("cannot evaluate weights for {} classes on data that has {}", stored, classes);
  if (pictures.may_lack_classes()) {
    reject(
        "the weights are for {} classes that they do not name, and the validation has only {}, so "
        "its labels could shift; add an empty folder for each missing class",
        stored, classes);
  }
  setup.notes.push_back(fmt::format(
      "the weights are for {} classes, and the data's {} are taken to be the first of them", stored,
      classes));
  return stored;
}

nn::Sequential make_network(Rng& rng, train::Setup& setup, const Pictures& pictures) {
  const Architecture& arch = architecture_of(setup);
  setup.model_name = arch.name;
  NetworkShape shape{choose_outputs(setup, pictures), pictures.channels(), pictures.info().stem(),
                     pictures.card().crop};
  if (setup.weights) shape.take_side_from(setup.weights->tensors);
  nn::Sequential model = arch.build(shape, rng);
  if (!setup.weights) {
    if (arch.fit_to_data != nullptr && pictures.training_set() != nullptr)
      arch.fit_to_data(model, *pictures.training_set(), setup.data.normalize);
    return model;
  }

  unwrap_features(*setup.weights);
  const StateDict fresh = model.state_dict();
  const std::string name = arch.head;
  const Tensor& own = fresh.at(name + ".weight");
  const Tensor stored = arch.head_in(setup.weights->tensors);
  if (stored.defined() && stored.size(0) != own.size(0)) {
    setup.notes.push_back(
        fmt::format("the weights are for {} classes and the data has {}, so {} is a fresh head",
                    stored.size(0), own.size(0), name));
    for (const auto& [key, tensor] : fresh) {
      if (key.starts_with(name + ".")) setup.weights->tensors[key] = tensor;
    }
  }
  return model;
}

StateDict evaluate(nn::Module& model, const data::Batch& batch) {
  std::vector<float> losses;
  std::map<std::string, std::vector<int64_t>> columns;
  for (const dist::Prediction& sample :
       dist::predictions_from(model(batch.images).value(), batch.labels, batch.indices)) {
    losses.push_back(static_cast<float>(sample.loss));
    columns["prediction"].push_back(sample.predicted);
    columns["top1"].push_back(sample.classes_ahead < 1 ? 1 : 0);
    columns["top5"].push_back(sample.classes_ahead < 5 ? 1 : 0);
  }
  StateDict metrics = {{"loss", Tensor::from(losses)}, {"label", batch.labels}};
  for (const auto& [name, values] : columns) metrics[name] = Tensor::from(values);
  return metrics;
}

/// Only the cells that are not zero, as there may be thousands of classes.
std::string confusion_as_json(const train::Scores& scores) {
  std::map<std::pair<double, double>, int64_t> counts;
  for (int64_t i = 0; i < scores.samples; ++i)
    ++counts[{scores.by_sample.at("label")[i], scores.by_sample.at("prediction")[i]}];
  std::vector<std::string> cells;
  cells.reserve(counts.size());
  for (const auto& [cell, count] : counts)
    cells.push_back(fmt::format("[{:.0f},{:.0f},{}]", cell.first, cell.second, count));
  return fmt::format("[{}]", fmt::join(cells, ","));
}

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

/// Follows --image-size, deals with bad pictures, and adds the classes to details.json.
class ClassifierCallback final : public train::Callback {
 public:
  void on_setup(Context& run) override {
    run.add_detail("classes", classes_as_json(pictures->card()));
    run.add_detail("confusion", "null");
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
    if (result.validation) run.add_detail("confusion", confusion_as_json(*result.validation));
    if (!pictures->info().is_folders() || !run.options().get<bool>("skip-bad-images")) return;
    const size_t count = run.skipped_samples().size();
    run.print(fmt::format("skipped {} bad picture{}, listed in summary.json", count,
                          count == 1 ? "" : "s"));
  }

  std::unique_ptr<Pictures> pictures;  ///< Made by the task's data function.
};

}  // namespace

train::Task classification(const std::string& dataset, const std::string& arch) {
  using Kind = train::Metric::Kind;
  const DatasetInfo& usual = dataset_info(dataset);
  const auto callback = std::make_shared<ClassifierCallback>();
  const train::Task task = {
      .data =
          [callback, &usual](train::Setup& setup) {
            callback->pictures = std::make_unique<Pictures>(usual, setup);
            return setup.data;
          },
      .model = [callback](
                   Rng& rng,
                   train::Setup& setup) { return make_network(rng, setup, *callback->pictures); },
      .loss = augmented_loss,
      .capturable = true,
      .metrics = {{"label", Kind::detail},
                  {"prediction", Kind::detail},
                  {"top1", Kind::accuracy, "top-1"},
                  {"top5", Kind::accuracy, "top-5"}},
      .evaluate = evaluate,
      .monitor = "top1",
      .flags = classifier_flags(usual, arch),
      .configure = [&usual](Options& options) { check_flags(usual, options); },
      .initial_weights = [&usual](const Options& options) -> std::filesystem::path {
        if (!usual.is_folders() || !options.get<bool>("pretrained")) return {};
        return data::download_weights(architecture_of(options).pretrained,
                                      {.on_progress = print_progress});
      },
      .callbacks = {callback},
      .sample_noun = "images"};
  return usual.family == "cifar" ? with_airbench(with_tta(task)) : with_tta(task);
}

}  // namespace lockstep::vision
