#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/outcome.h"

namespace lockstep::cli {

struct PredictOptions {
  std::string model;
  std::vector<std::string> pictures;
  std::string classes_file;
  int64_t top = 5;
  bool json = false;
  bool exif_orientation = false;
};

/// Prints each picture's likeliest classes. A bad picture does not hold up the others.
train::Outcome predict(const PredictOptions& options);

}  // namespace lockstep::cli
