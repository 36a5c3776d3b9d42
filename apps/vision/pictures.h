#pragma once

#include "lockstep/train/task.h"

#include "vision/datasets.h"
#include "vision/folders.h"
#include "vision/model_card.h"

namespace lockstep::vision {

/// A classifier's data, and how its pictures are prepared.
class Pictures {
 public:
  /// Fills in `setup.data`. `usual` is the program's default data set.
  Pictures(const DatasetInfo& usual, train::Setup& setup);

  const DatasetInfo& info() const { return *info_; }
  const ModelCard& card() const { return card_; }
  /// As it was read, before a recipe could replace it. Null for --evaluate.
  const data::Dataset* training_set() const { return training_set_.get(); }
  int64_t channels() const { return channels_; }
  /// If the pictures are files.
  const std::optional<Folders>& folders() const { return folders_; }

  /// Sets the transforms and the model card for an epoch, counted from 0.
  void prepare_for(int64_t epoch, const train::Options& options, train::Data& data);

 private:
  void settle_evaluation(train::Setup& setup);
  void take_folders(train::Setup& setup);
  train::Holder<const data::Dataset> open(const train::Options& options, data::Split split);

  const DatasetInfo* info_;
  ModelCard card_;
  train::Holder<const data::Dataset> training_set_;
  int64_t channels_;
  std::optional<Folders> folders_;
};

}  // namespace lockstep::vision
