#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {

/// Ranks that were started by hand, last first, with --rank and --world-size.
class Job {
 public:
  Job(const Workspace& workspace, const std::vector<std::string>& flags_by_rank,
      const std::string& app = "train_mnist");

  Subprocess& operator[](size_t rank) { return ranks_[rank]; }

  /// Until rank 0 has logged this step, or by default any.
  void wait_until_training(std::optional<int> step = {});
  void expect_all_to_end(int status, const ::testing::Matcher<std::string>& last_error_line);

 private:
  std::deque<Subprocess> ranks_;
};

}  // namespace lockstep::testing
