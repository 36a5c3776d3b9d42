#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/tensor/random.h"
#include "lockstep/tensor/tensor.h"

namespace lockstep::testing {

inline const std::filesystem::path pictures_folder = PICTURES_FOLDER;

inline std::vector<std::filesystem::path> pictures_in(const std::string& subfolder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(pictures_folder / subfolder)) {
    if (entry.path().extension() != ".expected") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

inline std::vector<std::filesystem::path> readable_pictures() {
  std::vector<std::filesystem::path> files = pictures_in("kinds");
  for (const auto& file : pictures_in("expected")) files.push_back(pictures_folder / file.stem());
  return files;
}

/// The largest difference between two uint8 pictures, or 256 if their shapes differ.
inline int levels_off(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return 256;
  const auto first = a.to_vector<uint8_t>();
  const auto second = b.to_vector<uint8_t>();
  int most = 0;
  for (size_t i = 0; i < first.size(); ++i) most = std::max(most, std::abs(first[i] - second[i]));
  return most;
}

}  // namespace lockstep::testing
