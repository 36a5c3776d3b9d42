#pragma once

#include <string>

#include "data/fixtures.h"

namespace lockstep::testing {

struct PickleStyle {
  int python = 2;
  int protocol = 2;
  /// Python 3 only. Otherwise the keys are str.
  bool bytes_keys = false;
  std::string numpy_core = "numpy.core";
  std::string labels_key = "labels";
  bool labels_as_array = false;
  bool column_major = false;
};

/// A batch of CIFAR's Python edition, with the instructions that Python's pickler would choose.
std::string cifar_pickle(const Pictures& pictures, const PickleStyle& style = {});

}  // namespace lockstep::testing
