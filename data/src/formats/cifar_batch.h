#pragma once

#include <cstdint>
#include <string_view>

#include "formats/input.h"
#include "formats/records.h"

namespace lockstep::data {

constexpr int64_t cifar_channels = 3;
constexpr int64_t cifar_side = 32;

/// What differs between the files of CIFAR-10 and CIFAR-100.
struct CifarFormat {
  int64_t classes = 0;
  /// How many labels come before each picture in the binary edition. We use the last.
  int64_t label_bytes = 0;
  /// Where the Python edition keeps them.
  std::string_view labels_key{};
};

constexpr CifarFormat cifar10_format{.classes = 10, .label_bytes = 1, .labels_key = "labels"};
constexpr CifarFormat cifar100_format{
    .classes = 100, .label_bytes = 2, .labels_key = "fine_labels"};

/// A quick guess, from the file's start and size.
bool resembles_cifar_batch(Input& input, const CifarFormat& format);

/// Parses one file of the binary or the Python edition, whichever it holds.
Records parse_cifar_batch(Input input, const CifarFormat& format);

}  // namespace lockstep::data
