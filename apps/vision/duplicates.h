#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/image_folder.h"

namespace lockstep::vision {

/// The paths of two files with the same bytes.
struct Duplicate {
  std::string in_validation;
  std::string in_training;
};

/// The validation pictures that training has too. It reads only files whose size occurs on both
/// sides, and gives nothing if those have more than `most_bytes`.
std::optional<std::vector<Duplicate>> find_duplicates(
    const data::ImageFolder& train, const data::ImageFolder& validation,
    uint64_t most_bytes = std::numeric_limits<uint64_t>::max());

/// One line. There must be at least one.
std::string warning_on(const std::vector<Duplicate>& duplicates);

}  // namespace lockstep::vision
