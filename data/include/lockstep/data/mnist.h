#pragma once

#include <filesystem>

#include "lockstep/data/dataset.h"

namespace lockstep::data {

// Both look for IDX files, gzipped or not, in `root` and up to three folders below it, and throw
// InputError if the files are missing or damaged. The two sets use the same file names, so below
// `root` each passes over the folders that are named for the other.

/// Handwritten digits, 1 x 28 x 28.
class Mnist : public TensorDataset {
 public:
  Mnist(const std::filesystem::path& root, Split split);
};

/// Ten kinds of clothing, 1 x 28 x 28.
class FashionMnist : public TensorDataset {
 public:
  FashionMnist(const std::filesystem::path& root, Split split);
};

}  // namespace lockstep::data
