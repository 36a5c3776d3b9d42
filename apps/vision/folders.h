#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/image_folder.h"
#include "lockstep/train/task.h"

namespace lockstep::vision {

/// The folders of pictures that a run reads. It has at least one of the two sets.
struct Folders {
  enum class Naming {
    listed,         ///< By --classes, or by the weights that are evaluated.
    by_training,    ///< The sorted folders of training.
    by_validation,  ///< Those of validation alone, which may lack some.
  };

  std::optional<data::ImageFolder> train{};
  std::optional<data::ImageFolder> validation{};
  Naming naming = Naming::listed;
};

/// Opens DATA as the flags ask, and adds what it finds to the notes and warnings. `stored_classes`
/// are those of the weights that are evaluated, if they name any.
Folders open_folders(train::Setup& setup, const std::vector<std::string>& stored_classes);

/// A collective: warns of pictures that are in both sets, unless there are too many to look.
void warn_of_duplicates(train::Context& run, const Folders& folders);

}  // namespace lockstep::vision
