#include "simulation.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

namespace grader {

/// Matches the ranks' calls, and decides which rank runs.
class Simulation {
 public:
  explicit Simulation(int size) : ranks_(size) {}

  void run(int rank, const std::function<void()>& body) {
    await_turn(rank);
    try {
      body();
    } catch (const std::exception& error) {
      fail_by(error);
    }
    ranks_[rank].has_returned = true;
    pass_turn(rank);
  }

  void post(int rank, Call& call) {
    if (call.is_message()) {
      const int peer = call.operation.peer;
      const bool sends = call.operation.kind == Kind::send;
      const auto [from, to] = sends ? std::pair(rank, peer) : std::pair(peer, rank);
      Channel& channel = channels_[{from, to}];
      (sends ? channel.sends : channel.receives).push_back(&call);
      if (channel.sends.empty() || channel.receives.empty()) return;
      match_message(*channel.sends.front(), *channel.receives.front());
      channel.sends.pop_front();
      channel.receives.pop_front();
      return;
    }
    ranks_[rank].collectives.push_back(&call);
    if (std::ranges::any_of(ranks_, [](const Rank& each) { return each.collectives.empty(); })) {
      return;
    }
    std::vector<Call*> calls;
    for (Rank& each : ranks_) {
      calls.push_back(each.collectives.front());
      each.collectives.pop_front();
    }
    match_collective(calls, ++matched_collectives_);
  }

  void await_match(int rank, const Call& call) {
    if (call.is_matched) return;
    ranks_[rank].awaited = &call;
    pass_turn(rank);
    await_turn(rank);
    ranks_[rank].awaited = nullptr;
  }

 private:
  struct Rank {
    std::deque<Call*> collectives;  ///< Those that some other rank has yet to start.
    const Call* awaited = nullptr;
    bool has_returned = false;
  };

  /// The messages from one rank to another that still lack their other end.
  struct Channel {
    std::deque<Call*> sends;
    std::deque<Call*> receives;
  };

  int size() const { return static_cast<int>(ranks_.size()); }

  void await_turn(int rank) {
    std::unique_lock lock(mutex_);
    turn_changed_.wait(lock, [&] { return turn_ == rank; });
    set_running_rank(rank);
  }

  void pass_turn(int rank) {
    for (int offset = 1; offset <= size(); ++offset) {
      const int next = (rank + offset) % size();
      const Rank& other = ranks_[next];
      if (other.has_returned || (other.awaited != nullptr && !other.awaited->is_matched)) continue;
      const std::scoped_lock lock(mutex_);
      turn_ = next;
      turn_changed_.notify_all();
      return;
    }
    if (!std::ranges::all_of(ranks_, &Rank::has_returned)) report_deadlock();
  }

  /// Such as "rank 1, rank 3".
  std::string awaited_ranks(const Rank& rank) const {
    if (rank.awaited->is_message()) return fmt::format("rank {}", rank.awaited->operation.peer);
    const auto position =
        std::ranges::find(rank.collectives, rank.awaited) - rank.collectives.begin();
    std::vector<std::string> names;
    for (int other = 0; other < size(); ++other) {
      if (std::ssize(ranks_[other].collectives) <= position) {
        names.push_back(fmt::format("rank {}", other));
      }
    }
    return fmt::to_string(fmt::join(names, ", "));
  }

  [[noreturn]] void report_deadlock() const {
    std::string text = "A deadlock: no rank can go on.";
    for (int rank = 0; rank < size(); ++rank) {
      const Rank& self = ranks_[rank];
      text += self.has_returned ? fmt::format("\nRank {} has returned.", rank)
                                : fmt::format("\nRank {} waits for {} in {}.", rank,
                                              awaited_ranks(self), self.awaited->description);
    }
    const auto all_wait_in = [&](Kind kind) {
      return std::ranges::all_of(ranks_, [&](const Rank& rank) {
        return !rank.has_returned && rank.awaited->operation.kind == kind;
      });
    };
    const auto any_unmatched = [&](std::deque<Call*> Channel::* calls) {
      return std::ranges::any_of(channels_,
                                 [&](const auto& entry) { return !(entry.second.*calls).empty(); });
    };
    if (any_unmatched(&Channel::sends) && any_unmatched(&Channel::receives)) {
      fail(text, "the two ends of a message disagree. If A sends to B, B must receive from A.");
    }
    if (all_wait_in(Kind::send)) {
      fail(text,
           "every rank waits for its send before it starts to receive. A send is not over "
           "until the other end receives, so start both, and then wait.");
    }
    if (all_wait_in(Kind::receive)) {
      fail(text,
           "every rank waits for its receive before it starts to send. Start both, and "
           "then wait.");
    }
    fail(text);
  }

  std::vector<Rank> ranks_;
  std::map<std::pair<int, int>, Channel> channels_;
  int matched_collectives_ = 0;

  std::mutex mutex_;
  std::condition_variable turn_changed_;
  int turn_ = 0;
};

dist::Work SimulatedGroup::start(const dist::Operation& operation) {
  expect_own_thread();
  const auto call = std::make_shared<Call>(begin_call(operation, *this));
  call->round = traffic_.rounds + 1;
  call->earlier_waits = traffic_.waits;
  traffic_.calls.push_back(call);
  traffic_.bytes_sent += call->bytes_sent;
  simulation_.post(rank(), *call);
  return dist::Work([this, call] { wait_for(*call); });
}

void SimulatedGroup::wait_for(Call& call) {
  expect_own_thread();
  if (call.is_waited_for) return;
  ++traffic_.waits;
  simulation_.await_match(rank(), call);
  deliver(call, rank());
  if (call.operation.kind == Kind::receive) traffic_.rounds = std::max(traffic_.rounds, call.round);
}

void SimulatedGroup::expect_own_thread() const {
  if (std::this_thread::get_id() == thread_) return;
  fail(fmt::format("The group of rank {} is used by another thread than the rank's own.", rank()),
       "a thread of your own, which no exercise needs, or a static variable, which the grader's "
       "ranks share.");
}

std::vector<Traffic> simulate(int ranks, const std::function<void(SimulatedGroup&)>& body) {
  Simulation simulation(ranks);
  std::vector<Traffic> traffic(ranks);
  const auto run_rank = [&](int rank) {
    SimulatedGroup group(simulation, rank, ranks);
    simulation.run(rank, [&] {
      body(group);
      traffic[rank] = group.traffic();
      for (const auto& call : traffic[rank].calls) {
        if (call->is_waited_for) continue;
        fail(fmt::format("Rank {} started {}, and never waited for it.", rank, call->description),
             "a call only starts the work. Its wait() is missing, or in a training loop the "
             "finish_backward() that does the waiting.");
      }
    });
  };
  std::vector<std::jthread> threads(ranks);
  for (int rank = 0; rank < ranks; ++rank) threads[rank] = std::jthread(run_rank, rank);
  threads.clear();  // Waits for them.
  set_running_rank(-1);
  return traffic;
}

}  // namespace grader
