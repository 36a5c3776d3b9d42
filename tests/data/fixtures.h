#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/data/dataset.h"

namespace lockstep::testing {

/// What a data set should hold.
struct Pictures {
  int64_t count() const { return std::ssize(labels); }
  Pictures slice(int64_t first, int64_t count) const;
  data::TensorDataset to_dataset() const;

  Shape shape{};
  /// In N,C,H,W order.
  std::string pixels{};
  std::vector<int64_t> labels{};
};

Pictures random_pictures(int64_t count, const Shape& shape, int64_t classes, uint64_t seed);
Pictures random_mnist(int64_t count, uint64_t seed = 0);
Pictures random_cifar(int64_t count, int64_t classes = 10, uint64_t seed = 0);

/// Whether the data set has exactly these pixels and labels.
bool holds(const data::Dataset& dataset, const Pictures& pictures);

// The contents of files.

using NamedFiles = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view error_page =
    "\n<!DOCTYPE html>\n<html><head><title>403 Forbidden</title></head></html>\n";

std::string idx_header(const std::vector<int64_t>& sizes);
std::string idx_images(const Pictures& pictures);
std::string idx_labels(const Pictures& pictures);
/// CIFAR-100 has two label bytes.
std::string cifar_binary(const Pictures& pictures, int label_bytes = 1);
std::string gzip(std::string bytes);
std::string tar(const NamedFiles& files);

/// The two gzipped IDX files of a split, under the names that they are published with.
NamedFiles mnist_files(const Pictures& pictures, const std::string& prefix = "train");
void write_files(const std::filesystem::path& folder, const NamedFiles& files);

}  // namespace lockstep::testing
