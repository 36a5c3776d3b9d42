#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/image_folder.h"

/// What a user should know about folders of pictures before training on them.
namespace lockstep::vision {

struct CountedSplit {
  /// By default it has the name of its folder.
  explicit CountedSplit(data::ImageFolder set, const std::string& title = "");

  data::ImageFolder pictures;
  std::string name;
  std::vector<int64_t> counts;  ///< Of each class.
};

/// A row for each class of the last split, and a column for each split. If there are more classes
/// than `most_rows`, it shows the first that have pictures.
std::string table_of_counts(const std::vector<CountedSplit>& splits, size_t most_rows);

/// Of pictures that are in no class, and of folders that do not look like classes.
std::vector<std::string> warnings_on_layout(const data::ImageFolder& pictures);

/// Of a single class, and of classes that only one of the two has pictures of.
std::vector<std::string> warnings_on_classes(const CountedSplit& train,
                                             const CountedSplit& validation);

std::optional<std::string> note_on_unused_folders(const std::vector<CountedSplit>& splits);

}  // namespace lockstep::vision
