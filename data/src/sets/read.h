#pragma once

#include <filesystem>
#include <vector>

#include "lockstep/data/dataset.h"
#include "lockstep/data/download.h"

#include "formats/records.h"

namespace lockstep::data {

// These find and check the files of a split, and throw InputError if they are missing or damaged.

/// MNIST or Fashion-MNIST.
std::vector<Records> read_mnist(DatasetName name, const std::filesystem::path& root, Split split);
/// CIFAR-10 or CIFAR-100.
std::vector<Records> read_cifar(DatasetName name, const std::filesystem::path& root, Split split);

}  // namespace lockstep::data
