#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "lockstep/internal/stall.h"

#include "heartbeat/diagnosis.h"
#include "heartbeat/links.h"

namespace lockstep::dist::internal {

/// Finds out who is at fault when a group gets stuck, and tells every rank.
///
/// A rank that waits in a collective sees only symptoms: a neighbour is slow, or has hung up,
/// perhaps because of somebody else. So on each rank a thread exchanges Heartbeats with rank 0,
/// over a connection of its own. Rank 0 sees them all and names the cause. When rank 0 is itself
/// silent or gone, each of the others can see that.
class HeartbeatMonitor {
 public:
  using Listener = std::function<void(const std::string&)>;

  struct Options {
    Seconds timeout;
    Listener on_warning;
    Listener on_failure;
  };

  HeartbeatMonitor(int rank, std::vector<Link> links, Options options);
  HeartbeatMonitor(const HeartbeatMonitor&) = delete;
  HeartbeatMonitor& operator=(const HeartbeatMonitor&) = delete;
  ~HeartbeatMonitor();

  /// Returns the collective's number.
  int64_t begin_collective(const std::string& operation);
  void end_collective();

  /// At the start: which connection this rank is making, or none.
  void set_connection(const std::string& connection);

  /// The timeout from now on. It starts anew at each beat while any rank is downloading.
  Deadline deadline() const { return Deadline(options_.timeout, renewal_); }
  /// The listener hears of each such renewal, on the monitor's thread, until it is replaced.
  void on_renewal(std::function<void()> listener);

  /// Tells the others that this rank calls no more collectives, and whether an exception is why.
  void leave();

  /// Why the group has failed. Empty as long as it has not.
  std::string group_error() const;
  /// Stopped when the group has failed.
  std::stop_token failure() const { return failure_.get_token(); }

  /// Fails the group because a wait ended with `symptom`, and returns the cause. That may take a
  /// second, or until the wait's deadline if rank 0 is silent.
  std::string explain(const std::string& symptom, const std::string& operation,
                      const Deadline& deadline);

 private:
  void run(const std::stop_token& stop);
  void poll_links(const Deadline& deadline);
  void wake() const;
  void notify_failure(const Heartbeat& heartbeat);
  void disconnect();

  // These need the mutex.
  void read_heartbeats();
  void diagnose(bool is_beat);
  void note_activity(const std::optional<lockstep::internal::Stall>& stall);
  std::string warning_on_beat();
  void send_heartbeat(bool is_final);
  Heartbeat& own() { return ranks_[own_index_].heartbeat; }
  RankStatus& peer_of(const Link& link) { return ranks_[link.peer]; }

  Options options_;
  std::vector<Link> links_;  ///< For the monitor's thread alone.
  lockstep::internal::FileDescriptor doorbell_;
  std::stop_source failure_;
  std::shared_ptr<Deadline::Renewal> renewal_ = std::make_shared<Deadline::Renewal>();
  lockstep::internal::StallDetector stalls_;

  mutable std::mutex mutex_;
  std::condition_variable has_group_error_;
  std::vector<RankStatus> ranks_;  ///< On rank 0 all, and elsewhere rank 0 and then this one.
  size_t own_index_;
  std::function<void()> on_renewal_;
  int fault_beats_ = 0;
  int straggler_beats_ = 0;

  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace lockstep::dist::internal
