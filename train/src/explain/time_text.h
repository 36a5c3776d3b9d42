#pragma once

#include <string>
#include <vector>

#include "lockstep/dist/trace.h"

#include "explain/time_splitter.h"

/// What --explain says about the times that it measured.
namespace lockstep::train {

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
std::string explain_epoch(int64_t epoch, const std::vector<TimeSplit>& by_rank,
                          const WallTime& time, const std::string& link);

std::string explain_run(const WallTime& time);

}  // namespace lockstep::train
