#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/ddp.h"

#include "train/reproduction.h"
#include "train/sharding.h"

namespace lockstep::train {

/// What a report shows besides the metrics and the summary.
struct Details {
  Reproduction reproduction{};
  std::optional<Sharding> sharding{};
  std::vector<dist::BucketInfo> buckets{};
};

/// The text of details.json.
std::string details_text(const Rank& rank, const Details& details,
                         const std::optional<dist::ValidationResult>& validation);

}  // namespace lockstep::train
