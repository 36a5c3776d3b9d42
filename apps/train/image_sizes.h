#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <string>

namespace lockstep::train {

/// The side of the pictures, from each epoch on. Epochs count from 0.
using ImageSizes = std::map<int64_t, int64_t>;

/// From "224" or "128:0,224:15". Throws an InputError, also for a size that `arch` cannot take.
ImageSizes parse_image_sizes(const std::string& text, const std::string& arch);

inline int64_t size_in_epoch(const ImageSizes& sizes, int64_t epoch) {
  return std::prev(sizes.upper_bound(epoch))->second;
}

}  // namespace lockstep::train
