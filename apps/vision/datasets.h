#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/data/download.h"
#include "lockstep/data/loader.h"
#include "lockstep/nn/models.h"

namespace lockstep::vision {

/// A data set that --dataset can name, or the row for folders of photos.
struct DatasetInfo {
  bool is_folders() const { return open == nullptr; }
  nn::Stem stem() const { return is_folders() ? nn::Stem::imagenet : nn::Stem::cifar; }

  std::string name;
  std::string family;  ///< One program trains on all of a family.
  // The sizes, which --dummy takes too.
  int64_t training_samples;
  int64_t classes;
  int64_t channels;
  int64_t side;
  data::Normalization normalization;
  std::unique_ptr<data::TensorDataset> (*open)(const std::string& root, data::Split) = nullptr;
  data::DatasetName download{};
  data::Transform augmentation{};
};

/// Throws an InputError if there is none.
const DatasetInfo& dataset_info(const std::string& name);
/// With a family, only those in it.
std::vector<std::string> dataset_names(const std::string& family = "");

/// For downloads.
void print_progress(const std::string& line);

/// Noise. An epoch is as long as the real one, but validation is short.
std::unique_ptr<data::Dataset> dummy_dataset(const DatasetInfo& info, data::Split split);

}  // namespace lockstep::vision
