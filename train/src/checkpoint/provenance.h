#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lockstep/tensor/device.h"

namespace lockstep::train {

struct Fingerprint {
  friend bool operator==(const Fingerprint&, const Fingerprint&) = default;

  int64_t samples = 0;
  std::string sha256{};
};

/// By split: "train" and "validation", as far as the run uses them.
using Fingerprints = std::map<std::string, Fingerprint>;

/// The build, the libraries and the hardware that do the arithmetic, by name.
using Platform = std::map<std::string, std::string>;

/// What the bits of a run depend on, besides its options.
struct Provenance {
  Fingerprints data{};
  Platform platform{};
};

std::string to_string(const Fingerprints& splits);

Platform platform_of(Device device);

/// "none" if the platform has no such entry. A file without `arithmetic` has version 0.
std::string entry_of(const Platform& platform, const std::string& name);

/// The entries that may change the bits, if another platform differs from this one in them.
std::vector<std::string> entries_that_decide_bits(const Platform& platform);

/// Older files add the size of the cache to the `processor`. It changes no bit.
std::string without_cache_size(const std::string& processor);

/// The commit that the library was built from, or "unknown".
std::string source_commit();

}  // namespace lockstep::train
