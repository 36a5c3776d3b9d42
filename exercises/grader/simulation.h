#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "call.h"

namespace grader {

/// What one rank has done so far.
struct Traffic {
  std::vector<std::shared_ptr<Call>> calls;
  int64_t bytes_sent = 0;
  int waits = 0;
  /// The longest chain of messages that has reached it, each sent after the last had arrived.
  int rounds = 0;
};

class Simulation;

/// A process group that is as strict as the API allows. A send is not over until its receive has
/// started, a result arrives only in wait(), and a tensor that changes before then is an error.
class SimulatedGroup final : public dist::ProcessGroup {
 public:
  SimulatedGroup(Simulation& simulation, int rank, int size)
      : ProcessGroup({.rank = rank, .size = size}), simulation_(simulation) {}

  dist::Work start(const dist::Operation& operation) override;
  const Traffic& traffic() const { return traffic_; }

 private:
  void wait_for(Call& call);
  void expect_own_thread() const;

  Simulation& simulation_;
  Traffic traffic_;
  std::thread::id thread_ = std::this_thread::get_id();
};

/// Runs `body` on each rank, and returns what they did. They are threads that run one at a time,
/// each until it must wait. So every run is the same, and a deadlock is certain when none can go
/// on.
std::vector<Traffic> simulate(int ranks, const std::function<void(SimulatedGroup&)>& body);

}  // namespace grader
