#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/data/dataset.h"

#include "formats/input.h"

namespace lockstep::data {

/// The labelled pictures of one file, checked, with the pixels still as the file has them.
struct Records {
  Input input;
  std::vector<int64_t> labels{};
  /// Byte i of picture n, in C,H,W order, is input.all()[offset + n * stride + i * byte_stride].
  int64_t offset = 0;
  int64_t stride = 0;
  int64_t byte_stride = 1;
};

/// Rejects the file `name` if one of its labels is not among 0 to classes - 1.
void check_labels(const std::string& name, const std::vector<int64_t>& labels, int64_t classes);

/// Moves the pixels into one channels-last tensor. Each file's memory is given back as it is
/// passed, so the pixels are never held twice.
TensorDataset assemble(std::vector<Records> files, const Shape& picture_shape,
                       std::vector<std::string> class_names);

}  // namespace lockstep::data
