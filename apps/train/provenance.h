#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "lockstep/data/image_folder.h"

/// What the bits of a run depend on, besides its settings.
namespace lockstep::train {

struct Fingerprint {
  friend bool operator==(const Fingerprint&, const Fingerprint&) = default;

  int64_t samples = 0;
  std::string sha256{};
};

/// By split: "train" and "validation", as far as the run uses them.
using Fingerprints = std::map<std::string, Fingerprint>;

/// Of the decoded pictures and labels, so any form of the files has the same.
Fingerprint fingerprint_of(const data::TensorDataset& dataset);
/// Of all classes and paths, but the contents of only some files: reading all would take an epoch.
Fingerprint fingerprint_of(const data::ImageFolder& dataset);
std::string to_string(const Fingerprints& splits);

/// The build, the libraries and the hardware that do the arithmetic, by name.
using Platform = std::map<std::string, std::string>;

Platform platform_of(Device device);

/// Older files add the size of the cache to the `processor`. It changes no bit.
std::string without_cache_size(const std::string& processor);

/// The commit that the program was built from, or "unknown".
std::string source_commit();

}  // namespace lockstep::train
