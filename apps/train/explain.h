#pragma once

#include <string>
#include <vector>

#include "lockstep/dist/ddp.h"
#include "lockstep/dist/trace.h"

#include "train/records.h"
#include "train/sharding.h"

/// The words of --explain. Each function gives a heading with indented lines below it.
namespace lockstep::train {

std::string explain_samples(const Sharding& sharding, int world_size);
std::string explain_validation(int64_t samples, int64_t batch_size, int world_size);
std::string explain_buckets(const std::vector<dist::BucketInfo>& buckets, const Config& config,
                            int world_size);
/// From rank 0's spans of one step.
std::string explain_collectives(const std::vector<dist::Span>& spans, int64_t print_freq);

struct EpochTime {
  int64_t epoch = 0;
  int64_t steps = 0;
  std::vector<TimeSplit> by_rank{};
  double validation = 0;
  double saving = 0;
};

/// `link` names a simulated one, or is empty.
std::string explain_time(const EpochTime& time, const std::string& link);

}  // namespace lockstep::train
