#include "transport/transport_group.h"

#include <atomic>
#include <condition_variable>
#include <exception>
#include <future>
#include <mutex>
#include <queue>
#include <thread>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "operation_result.h"
#include "transport/collectives.h"

namespace lockstep::dist::internal {
namespace {

using Kind = Operation::Kind;

/// Runs `action`, and puts the operation into the message of any failure.
template <typename Action>
auto describing_failure(const Operation& operation, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    lockstep::internal::fail("{} during {}", error.what(), to_string(operation));
  }
}

/// Lets autograd notice that a tensor which it saved is about to be overwritten.
void mark_result_written(const Operation& operation, int rank) {
  Tensor result = result_of(operation, rank);
  if (result.defined()) lockstep::internal::TensorAccess::mutable_bytes(result);
}

class TransportGroup final : public ProcessGroup {
 public:
  TransportGroup(const Membership& membership, std::unique_ptr<Transport> transport,
                 Seconds timeout)
      : ProcessGroup(membership),
        transport_(std::move(transport)),
        timeout_(timeout),
        worker_([this](const std::stop_token& stop) { run_queue(stop); }) {}
  TransportGroup(const TransportGroup&) = delete;
  TransportGroup& operator=(const TransportGroup&) = delete;

  ~TransportGroup() override {
    if (unfinished_ == 0 && !broken_ && std::uncaught_exceptions() == 0) linger();
    transport_->abort();
  }

  Work start(const Operation& operation) override {
    mark_result_written(operation, rank());
    const bool is_message = operation.kind == Kind::send || operation.kind == Kind::receive;
    const std::shared_future<void> done = is_message ? post(operation) : enqueue(operation);
    return Work([done] { done.get(); });
  }

 private:
  /// A message starts at once. In the queue, two ranks that both send first would wait for ever.
  std::future<void> post(const Operation& operation) {
    const Message message{operation.peer, bytes_of(operation.tensor)};
    auto transfer = describing_failure(operation, [&] {
      return operation.kind == Kind::send ? transport_->send(Channel::point_to_point, message)
                                          : transport_->receive(Channel::point_to_point, message);
    });
    return std::async(std::launch::deferred,
                      [operation, transfer = std::move(transfer), timeout = timeout_] {
                        describing_failure(operation, [&] { transfer->wait(Deadline(timeout)); });
                      });
  }

  std::future<void> enqueue(const Operation& operation) {
    std::packaged_task<void()> task([this, operation] { run(operation); });
    std::future<void> done = task.get_future();
    ++unfinished_;
    {
      const std::scoped_lock lock(mutex_);
      queue_.push(std::move(task));
    }
    has_work_.notify_one();
    return done;
  }

  void run_queue(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_work_.wait(lock, stop, [&] { return !queue_.empty(); })) {
      std::packaged_task<void()> task = std::move(queue_.front());
      queue_.pop();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  /// After a failure the ranks are out of step for good, so all later collectives fail alike.
  void run(const Operation& operation) {
    if (!broken_) {
      try {
        describing_failure(operation, [&] {
          run_collective(operation, membership(), *transport_, Deadline(timeout_));
        });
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
      meet_everyone(Channel::farewell, membership(), *transport_,
                    Deadline(std::min(timeout_, Seconds(2))));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the peer has left already.
    }
  }

  std::unique_ptr<Transport> transport_;
  Seconds timeout_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::queue<std::packaged_task<void()>> queue_;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> broken_ = false;
  std::exception_ptr failure_;
  std::jthread worker_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace

std::unique_ptr<ProcessGroup> make_transport_group(const Membership& membership,
                                                   std::unique_ptr<Transport> transport,
                                                   Seconds timeout) {
  return std::make_unique<TransportGroup>(membership, std::move(transport), timeout);
}

}  // namespace lockstep::dist::internal
