#pragma once

#include <string>
#include <vector>

#include "lockstep/dist/ddp.h"

#include "explain/sharding.h"
#include "explain/time_splitter.h"

/// What --explain prints: the plan before the first step, and then the times that it measured.
namespace lockstep::train {

/// `parts` lists for each rank the virtual ranks that it runs.
std::string explain_samples(const Sharding& sharding, int ranks,
                            const std::vector<std::string>& parts);
std::string explain_validation(int64_t samples, int64_t batch_size, int world_size);
std::string explain_buckets(const std::vector<dist::BucketInfo>& buckets, const Options& options,
                            int world_size);

/// Seconds on rank 0, which leave no moment out.
struct WallTime {
  int64_t steps = 0;
  double starting = 0;
  double stepping = 0;
  double validating = 0;
  double saving = 0;
};

/// From rank 0's spans of one step.
std::string explain_collectives(const std::vector<dist::Span>& spans, int64_t print_freq);

/// `link` names a simulated one, or is empty.
std::string explain_epoch(int64_t epoch, const EpochProfile& profile, const WallTime& time,
                          const std::string& link);

std::string explain_run(const WallTime& time);

}  // namespace lockstep::train
