#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/data/dataset.h"

#include "train/config.h"
#include "train/provenance.h"

namespace lockstep::train {

/// A split that the run does not use is null.
struct Datasets {
  std::unique_ptr<data::Dataset> train{};
  std::unique_ptr<data::Dataset> validation{};
  Fingerprints fingerprints{};
  std::vector<std::string> classes{};
  bool may_lack_classes = false;  ///< Only the validation folder names them.
  int64_t channels = 3;
  int64_t side = 0;  ///< Zero if the pictures come in all sizes.
};

/// An evaluation of folders takes its classes from `stored_classes`, if there are any.
Datasets load_datasets(const App& app, const Config& config,
                       const std::vector<std::string>& stored_classes);

/// The file of a sample, as a whole path or below DATA. Empty if it has none.
std::string path_of(const data::Dataset& dataset, int64_t index);
std::string path_below_data(const data::Dataset& dataset, int64_t index);

}  // namespace lockstep::train
