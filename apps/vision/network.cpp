#include "vision/network.h"

#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/nn/layers.h"

namespace lockstep::vision {
namespace {

using internal::reject;
using Naming = Folders::Naming;

/// An evaluation keeps the head, as a fresh one would score by chance.
void check_labels_for_head(train::Setup& setup, const Pictures& pictures, int64_t outputs) {
  const std::vector<std::string>& names = pictures.card().classes;
  if (outputs < std::ssize(names))
    reject("cannot evaluate weights for {} classes on data that has {}", outputs, names.size());
  if (outputs == std::ssize(names)) return;
  const std::string guess = fmt::format(
      "the weights are for {} classes, and the data's {} are taken to be the first of them",
      outputs, names.size());
  if (!pictures.folders()) {
    setup.notes.push_back(guess);
  } else if (pictures.folders()->naming == Naming::listed) {
    reject(
        "the weights are for {} classes, but only {} are named; --classes must list them all, in "
        "the order of their labels",
        outputs, names.size());
  } else if (pictures.folders()->naming == Naming::by_validation) {
    reject(
        "the weights are for {} classes that they do not name, and the validation has only {}, so "
        "its labels could shift; list all the classes in a file, and give it to --classes",
        outputs, names.size());
  } else {
    setup.warnings.push_back(guess +
                             "; if they are not, the scores are wrong: list all the "
                             "classes in a file, and give it to --classes");
  }
}

/// Training fits the head to the data.
int64_t choose_outputs(train::Setup& setup, const Pictures& pictures) {
  const std::vector<std::string>& names = pictures.card().classes;
  if (!setup.weights) return std::ssize(names);
  const std::optional<ModelCard> card = card_of(*setup.weights);
  const Tensor head = architecture_of(setup).head_in(setup.weights->tensors);
  if (!head.defined()) return std::ssize(names);
  if (head.size(0) == std::ssize(names) && card && card->classes != names)
    setup.notes.emplace_back(
        "the weights' head was trained on as many classes, but with other names or in another "
        "order");
  if (!setup.options.evaluate) return std::ssize(names);
  check_labels_for_head(setup, pictures, head.size(0));
  return head.size(0);
}

/// Gives the weights the model's own head, if they have none or one for other classes.
void replace_unfit_head(train::Weights& file, const nn::Module& model, train::Setup& setup) {
  const Architecture& arch = architecture_of(setup);
  StateDict& weights = file.tensors;
  const StateDict fresh = model.state_dict();
  const std::string prefix = std::string(arch.head) + ".";
  const auto is_of_head = [&](const auto& entry) { return entry.first.starts_with(prefix); };
  const int64_t classes = fresh.at(prefix + "weight").size(0);
  if (const Tensor stored = arch.head_in(weights); stored.defined()) {
    if (stored.size(0) == classes) return;
    setup.notes.push_back(
        fmt::format("the weights are for {} classes and the data has {}, so {} is a fresh head",
                    stored.size(0), classes, arch.head));
  } else {
    // Loading names what else does not fit.
    if (std::ranges::any_of(weights, is_of_head) || !weights.contains(arch.telltale)) return;
    if (setup.options.evaluate)
      reject("cannot evaluate {}: it has no last layer, {}; train one first", file.source,
             arch.head);
    setup.notes.push_back(
        fmt::format("the weights have no last layer, so {} is a fresh head", arch.head));
  }
  for (const auto& entry : fresh) {
    if (is_of_head(entry)) weights[entry.first] = entry.second;
  }
}

void freeze_backbone(train::Setup& setup, nn::Module& model) {
  model.set_requires_grad(false);
  head_of(model, setup).set_requires_grad(true);
  model.for_each_module([](const std::string& /*path*/, nn::Module& part) {
    if (dynamic_cast<nn::BatchNorm2d*>(&part) != nullptr) part.eval();
  });
  if (!setup.weights)
    setup.warnings.emplace_back(
        "--freeze-backbone keeps random weights, as the run starts from none");
}

}  // namespace

const Architecture& architecture_of(const train::Options& options) {
  return architecture(options.get<std::string>("arch"));
}

nn::Module& head_of(nn::Module& network, const train::Options& options) {
  nn::Module* head = nullptr;
  network.for_each_module([&](const std::string& path, nn::Module& part) {
    if (path == architecture_of(options).head) head = &part;
  });
  if (head == nullptr) throw Error("the network has no head");
  return *head;
}

nn::Sequential make_network(Rng& rng, train::Setup& setup, const Pictures& pictures) {
  const Architecture& arch = architecture_of(setup);
  setup.model_name = arch.name;
  if (setup.weights) unwrap_features(*setup.weights);
  NetworkShape shape{choose_outputs(setup, pictures), pictures.channels(), pictures.info().stem(),
                     pictures.card().crop};
  if (setup.weights) shape.take_side_from(setup.weights->tensors);
  nn::Sequential model = arch.build(shape, rng);
  if (setup.weights) {
    replace_unfit_head(*setup.weights, model, setup);
  } else if (arch.fit_to_data != nullptr && pictures.training_set() != nullptr) {
    arch.fit_to_data(model, *pictures.training_set(), setup.data.normalize);
  }
  if (setup.options.get<bool>("freeze-backbone") && !setup.options.evaluate)
    freeze_backbone(setup, model);
  return model;
}

}  // namespace lockstep::vision
