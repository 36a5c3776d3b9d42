#include "vision/network.h"

#include "lockstep/internal/check.h"

namespace lockstep::vision {
namespace {

using internal::reject;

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

}  // namespace

const Architecture& architecture_of(const train::Options& options) {
  return architecture(options.get<std::string>("arch"));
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

}  // namespace lockstep::vision
