#pragma once

#include <string>

#include "lockstep/data/picture_file.h"

#include "launch/outcome.h"

namespace lockstep::cli {

struct DataOptions {
  std::string root{};
  std::string sheet = "lockstep-samples.png";
  /// 0 means one for each core.
  int workers = 0;
  data::PictureOptions pictures{};
};

/// Reads every picture of a data set as training would, and reports all that would stop a run.
train::Outcome check_data(const DataOptions& options);

}  // namespace lockstep::cli
