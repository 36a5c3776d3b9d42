#pragma once

#include <string>

#include "launch/launch.h"
#include "launch/posix.h"
#include "launch/process.h"

namespace lockstep::train {

/// This machine's part in a job, and how its ranks are told of it. It lasts over the restarts.
class Placement {
 public:
  /// Throws InputError if the options do not fit together.
  explicit Placement(const LaunchOptions& options);

  int first_rank() const { return first_rank_; }
  Variables variables_of(int local_rank, int restart) const;

 private:
  int first_rank_ = 0;
  bool may_restart_;
  FileDescriptor port_reservation_;
  Variables shared_;
};

}  // namespace lockstep::train
