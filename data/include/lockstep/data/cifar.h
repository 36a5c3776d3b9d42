#pragma once

#include <filesystem>

#include "lockstep/data/dataset.h"

namespace lockstep::data {

// Both read the binary and the Python edition. `root` is the unpacked folder, the .tar.gz, or a
// folder up to three above either. They throw InputError if the files are missing or damaged.

/// Photographs of ten classes, 3 x 32 x 32.
class Cifar10 : public TensorDataset {
 public:
  Cifar10(const std::filesystem::path& root, Split split);
};

/// Photographs of 100 classes, 3 x 32 x 32. The labels are the fine ones.
class Cifar100 : public TensorDataset {
 public:
  Cifar100(const std::filesystem::path& root, Split split);
};

}  // namespace lockstep::data
