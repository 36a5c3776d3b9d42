#include "train/image_sizes.h"

#include <sstream>

#include "lockstep/internal/check.h"

namespace lockstep::train {

ImageSizes parse_image_sizes(const std::string& text, const std::string& arch) {
  constexpr int64_t largest = 4096;
  const int64_t smallest = arch == "alexnet" ? 63 : 8;
  ImageSizes sizes;
  std::istringstream parts(text + ",");
  for (std::string part; std::getline(parts, part, ',');) {
    std::istringstream words(part.find(':') == std::string::npos && sizes.empty() ? part + ":0"
                                                                                  : part);
    int64_t size = 0;
    char colon = 0;
    int64_t epoch = 0;
    const bool is_well_formed =
        words >> size >> colon >> epoch && colon == ':' && (words >> std::ws).eof();
    if (!is_well_formed || (sizes.empty() ? epoch != 0 : epoch <= sizes.rbegin()->first)) {
      internal::reject(
          "--image-size: expected SIZE, or SIZE:EPOCH pairs whose epochs rise from 0, such as "
          "128:0,224:15, but got \"{}\"",
          text);
    }
    if (size < smallest || size > largest) {
      internal::reject("--image-size: {} takes sizes from {} to {}, not {}", arch, smallest,
                       largest, size);
    }
    sizes[epoch] = size;
  }
  return sizes;
}

}  // namespace lockstep::train
