#pragma once

#include <string>
#include <vector>

#include "lockstep/dist/ddp.h"

#include "explain/sharding.h"

/// What --explain says before the first step.
namespace lockstep::train {

/// `parts` lists for each rank the virtual ranks that it plays.
std::string explain_samples(const Sharding& sharding, const std::vector<std::string>& parts);
std::string explain_validation(int64_t samples, int64_t batch_size, int world_size);
std::string explain_buckets(const std::vector<dist::BucketInfo>& buckets, const Options& options,
                            int world_size);

}  // namespace lockstep::train
