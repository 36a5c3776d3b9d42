#include "transport/transport_group.h"

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <queue>
#include <thread>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/internal/timing.h"

#include "group_state.h"
#include "immediate_wait.h"
#include "operation_result.h"
#include "transport/call_transport.h"
#include "transport/collectives.h"
#include "transport/plan.h"

namespace lockstep::dist::internal {
namespace {

using Kind = Operation::Kind;
using lockstep::internal::moment_on_host;

/// Runs `action`. A failure is only a symptom, so the monitor is asked for its cause.
template <typename Action>
auto explaining_failure(const std::weak_ptr<HeartbeatMonitor>& monitor, const std::string& call,
                        const Deadline& deadline, const Action& action) {
  try {
    return action();
  } catch (const std::exception& symptom) {
    const std::shared_ptr<HeartbeatMonitor> alive = monitor.lock();
    if (!alive) throw;
    throw Error(alive->explain(symptom.what(), call, deadline));
  }
}

/// Lets autograd notice that a tensor which it saved is about to be overwritten.
void mark_result_written(const Operation& operation, int rank) {
  Tensor result = result_of(operation, rank);
  if (result.defined()) lockstep::internal::TensorAccess::mutable_bytes(result);
}

class TransportGroup final : public ProcessGroup, public ControlPlane {
 public:
  TransportGroup(const Membership& membership, std::unique_ptr<Transport> transport,
                 std::shared_ptr<HeartbeatMonitor> monitor, Seconds timeout)
      : ProcessGroup(membership),
        transport_(std::move(transport)),
        monitor_(std::move(monitor)),
        abort_on_failure_(monitor_->failure(), [this] { transport_->abort(); }),
        timeout_(timeout),
        worker_([this](const std::stop_token& stop) { run_queue(stop); }) {
    monitor_->on_renewal([this] { transport_->refresh_deadlines(); });
  }
  TransportGroup(const TransportGroup&) = delete;
  TransportGroup& operator=(const TransportGroup&) = delete;

  ~TransportGroup() override {
    monitor_->on_renewal(nullptr);
    monitor_->leave();
    if (unfinished_ == 0 && !broken_) linger();
    transport_->abort();
  }

  Work start(const Operation& operation) override {
    mark_result_written(operation, rank());
    if (operation.kind == Kind::send || operation.kind == Kind::receive) return post(operation);
    const auto collective = [this, operation] { run(operation, to_string(operation)); };
    return ImmediateWait::is_promised() && unfinished_ == 0 ? defer(collective)
                                                            : enqueue(collective);
  }

  Work check(const Operation& operation, std::function<void()> launch) override {
    // The words keep it apart from the same call on a CPU tensor.
    const std::string call = to_string(operation) + " on the GPU";
    return enqueue([this, call, launch = std::move(launch)]() mutable {
      const auto once = std::exchange(launch, nullptr);  // The Work must not keep its tensors.
      run({.kind = Kind::barrier}, call);
      once();
    });
  }

  HeartbeatMonitor& monitor() override { return *monitor_; }

 private:
  static Work work_of(std::future<void> done) {
    return Work([done = done.share()] { done.get(); });
  }

  /// A message starts at once. In the queue, two ranks that both send first would wait for ever.
  Work post(const Operation& operation) {
    const Message message{operation.peer, bytes_of(operation.tensor)};
    const std::string call = to_string(operation);
    auto transfer = explaining_failure(monitor_, call, Deadline(timeout_), [&] {
      return operation.kind == Kind::send ? transport_->send(Channel::point_to_point, message)
                                          : transport_->receive(Channel::point_to_point, message);
    });
    if (operation.kind == Kind::send) membership().state->bytes_sent += message.bytes.size();
    return work_of(
        std::async(std::launch::deferred,
                   [held = operation.tensor, call, transfer = std::move(transfer),
                    monitor = std::weak_ptr(monitor_), unstarted = monitor_->deadline()] {
                     const Deadline deadline = unstarted.from_now();
                     explaining_failure(monitor, call, deadline, [&] { transfer->wait(deadline); });
                   }));
  }

  Work enqueue(std::function<void()> collective) {
    std::future<void> done = push(std::move(collective));
    has_work_.notify_one();
    return work_of(std::move(done));
  }

  /// Puts it in the empty queue, and lets the worker sleep. So whoever waits for it runs it, unless
  /// a later collective wakes the worker first. That happens at the latest when the group closes.
  Work defer(std::function<void()> collective) {
    return Work([this, done = push(std::move(collective)).share()] {
      const auto is_due = [&] { return done.wait_for(Seconds(0)) != std::future_status::ready; };
      if (is_due()) {
        const std::scoped_lock running(running_);
        if (is_due()) run_next();
      }
      done.get();
    });
  }

  std::future<void> push(std::function<void()> collective) {
    ++unfinished_;
    const std::scoped_lock lock(mutex_);
    return queue_.emplace(std::move(collective)).get_future();
  }

  void run_queue(const std::stop_token& stop) {
    while (wait_for_work(stop)) {
      const std::scoped_lock running(running_);
      run_next();
    }
  }

  bool wait_for_work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return has_work_.wait(lock, stop, [&] { return !queue_.empty(); });
  }

  void run_next() {
    std::unique_lock lock(mutex_);
    if (queue_.empty()) return;
    std::packaged_task<void()> task = std::move(queue_.front());
    queue_.pop();
    lock.unlock();
    task();
  }

  /// After a failure the ranks are out of step for good, so all later collectives fail alike.
  void run(const Operation& operation, const std::string& call) {
    if (!broken_) {
      try {
        if (operation.on_begin) operation.on_begin(moment_on_host());
        const Deadline deadline = monitor_->deadline();
        CallTransport transport(*transport_, monitor_->begin_collective(call), call);
        explaining_failure(monitor_, call, deadline, [&] {
          run_collective(operation, membership(), transport, deadline);
          const size_t bytes = operation.tensor.defined() ? operation.tensor.nbytes() : 0;
          if (!acts_as_barrier(operation.kind, bytes)) {
            run_barrier(Channel::collective, membership(), transport, deadline);
          }
        });
        monitor_->end_collective();
        if (operation.on_end) operation.on_end(moment_on_host());
      } catch (...) {
        failure_ = std::current_exception();
        broken_ = true;
      }
    }
    --unfinished_;
    if (broken_) std::rethrow_exception(failure_);
  }

  /// Gloo resets its sockets when it closes them, which drops whatever the kernel has yet to send.
  /// So stay until the peers are done too, but not for long: they may have other things to do.
  void linger() noexcept {
    try {
      run_barrier(Channel::shutdown, membership(), *transport_,
                  Deadline(std::min(timeout_, Seconds(2))));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the peer has left already.
    }
  }

  std::unique_ptr<Transport> transport_;
  std::shared_ptr<HeartbeatMonitor> monitor_;
  std::stop_callback<std::function<void()>> abort_on_failure_;
  Seconds timeout_;
  std::mutex running_;  ///< Held by the thread that calls run_next().
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::queue<std::packaged_task<void()>> queue_;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> broken_ = false;
  std::exception_ptr failure_;
  std::jthread worker_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace

HostGroup make_transport_group(const Membership& membership, std::unique_ptr<Transport> transport,
                               std::shared_ptr<HeartbeatMonitor> monitor, Seconds timeout) {
  auto group = std::make_unique<TransportGroup>(membership, std::move(transport),
                                                std::move(monitor), timeout);
  ControlPlane& control_plane = *group;
  return {std::move(group), control_plane};
}

}  // namespace lockstep::dist::internal
