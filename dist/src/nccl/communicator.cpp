#include "nccl/communicator.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::dist::internal {

using cuda::nccl;
using namespace std::chrono_literals;

namespace {

constexpr auto watchdog_period = 10ms;

/// A non-blocking communicator is the one that NCCL promises to abort, but in older versions it
/// hangs at random.
bool must_block() {
  int version = 0;
  nccl().get_version(&version);
  return version < NCCL_VERSION(2, 27, 3);
}

/// For a call that may never return. Unlike std::async's future, this one can be dropped.
template <typename Call>
auto on_detached_thread(Call call) {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

bool is_error(ncclResult_t status) {
  return status != ncclSuccess && status != ncclInProgress;
}

std::string describe(ncclResult_t status) {
  std::string detail = nccl().get_last_error(nullptr);
  std::ranges::replace(detail, '\n', ' ');
  return fmt::format("NCCL failed: {}{}", nccl().get_error_string(status),
                     detail.empty() ? "" : " (" + detail + ")");
}

ncclResult_t state_of(ncclComm_t handle) {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t status = nccl().get_async_error(handle, &state);
  return is_error(status) ? status : state;
}

/// Our kernels may be done while NCCL's threads are still sending what a peer needs.
void flush_sends(ncclComm_t handle) {
  const Deadline deadline(2s);
  for (ncclResult_t status = nccl().finalize(handle);
       status == ncclInProgress && !deadline.has_passed(); status = state_of(handle)) {
    std::this_thread::sleep_for(1ms);
  }
}

/// Rank 0 makes it, and the others get it from there.
ncclUniqueId shared_id(ProcessGroup& host) {
  ncclUniqueId id{};
  const ncclResult_t status = host.rank() == 0 ? nccl().get_unique_id(&id) : ncclSuccess;
  const std::string failure = all_gather_strings(host, is_error(status) ? describe(status) : "")[0];
  if (!failure.empty()) lockstep::internal::fail("{} during the start, on rank 0", failure);
  const std::string bytes = all_gather_strings(host, {id.internal, sizeof(id)})[0];
  std::memcpy(&id, bytes.data(), sizeof(id));
  return id;
}

}  // namespace

Communicator::Communicator(ProcessGroup& host, ControlPlane& control_plane, Seconds timeout)
    : membership_(host.membership()), control_plane_(control_plane), timeout_(timeout) {
  cuda::compute_stream(host.device()).use();
  const ncclResult_t status = start(shared_id(host));
  Lock lock(mutex_);
  settle(lock, "the start", status);
  watchdog_ = std::jthread([this](const std::stop_token& stop) { run_watchdog(stop); });
}

Communicator::~Communicator() {
  if (std::uncaught_exceptions() > 0) {
    Lock lock(mutex_);
    abort(lock, "the process group was closed");
  } else {
    try {
      latest_launch_.wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the monitor has told on_failure.
    }
  }
  {
    const std::scoped_lock lock(gate_->mutex);
    gate_->is_open = false;
  }
  Lock lock(mutex_);
  changed_.wait(lock, [this] { return watched_.empty(); });
  if (handle_ == nullptr) return;
  await_end(on_detached_thread([handle = handle_, gpu = membership_.device] {
    cudaSetDevice(gpu.index);
    flush_sends(handle);
    nccl().abort(handle);  // ncclCommDestroy could wait for a peer that is gone.
  }));
}

Work Communicator::launch_if_agreed(const Operation& operation,
                                    std::shared_ptr<const cuda::Event> done,
                                    std::function<void()> launch) {
  latest_launch_ =
      control_plane_.check(operation, [this, gate = gate_, name = to_string(operation),
                                       done = std::move(done), launch = std::move(launch)] {
        const std::scoped_lock lock(gate->mutex);
        lockstep::internal::require(gate->is_open, "the process group was closed");
        run_watched(name, launch);
        events_.add(done);
      });
  return latest_launch_;
}

void Communicator::enqueue(const std::string& operation,
                           const std::function<ncclResult_t(ncclComm_t)>& calls) {
  Lock lock(mutex_);
  if (failure_) throw Error(*failure_);
  ncclComm_t handle = handle_;
  is_in_call_ = true;
  lock.unlock();
  // A blocking call waits here for any peer that it has yet to connect to, or for the abort.
  const ncclResult_t status = calls(handle);
  lock.lock();
  is_in_call_ = false;
  changed_.notify_all();
  if (failure_) throw Error(*failure_);
  settle(lock, operation, status);
}

void Communicator::throw_if_failed() {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
}

/// A blocking start gives no handle to abort until it is over, so all we can do is leave it behind.
ncclResult_t Communicator::start(const ncclUniqueId& id) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = must_block() ? 1 : 0;
  if (config.blocking == 0)
    return nccl().init_rank(&handle_, membership_.size, id, membership_.rank, &config);

  // One that ends after we have left is aborted by its own thread.
  using Unclaimed = std::unique_ptr<ncclComm, decltype(&ncclCommAbort)>;
  auto started = on_detached_thread([config, id, membership = membership_]() mutable {
    cuda::compute_stream(membership.device).use();
    ncclComm_t handle = nullptr;
    const ncclResult_t status =
        nccl().init_rank(&handle, membership.size, id, membership.rank, &config);
    return std::pair(status, Unclaimed(handle, nccl().abort));
  });
  const Deadline deadline(timeout_);
  while (started.wait_for(watchdog_period) != std::future_status::ready) {
    const std::string cause = trouble("the start", ncclInProgress, deadline);
    if (!cause.empty()) throw Error(cause);
  }
  auto [status, handle] = started.get();
  handle_ = handle.release();
  return status;
}

/// A launch can get stuck too: behind the kernels that it has queued itself, or in a blocking call.
void Communicator::run_watched(const std::string& operation, const std::function<void()>& launch) {
  {
    const std::scoped_lock lock(mutex_);
    if (failure_) throw Error(*failure_);
    watched_.push_back(operation);
  }
  try {
    launch();
  } catch (const std::exception& error) {
    Lock lock(mutex_);
    abort(lock, error.what());  // Half a collective leaves the ranks out of step for good.
    throw;
  }
}

void Communicator::run_watchdog(const std::stop_token& stop) {
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    try {
      check_oldest(lock);
    } catch (const std::exception& error) {
      abort(lock, error.what());
    }
    if (watched_.empty()) changed_.notify_all();
    changed_.wait_for(lock, stop, watchdog_period, [] { return false; });
  }
}

/// Why to give up waiting, or nothing.
std::string Communicator::trouble(const std::string& operation, ncclResult_t status,
                                  const Deadline& deadline) const {
  HeartbeatMonitor& monitor = control_plane_.monitor();
  if (is_error(status)) return monitor.explain(describe(status), operation, deadline);
  if (!deadline.has_passed()) return monitor.group_error();
  return monitor.explain(
      fmt::format("timed out after {:g} s waiting for the other ranks' GPUs", timeout_.count()),
      operation, deadline);
}

/// An abort releases the kernels at once, but then may wait for the machine's other ranks.
void Communicator::await_end(const std::future<void>& end) const {
  end.wait_for(std::min<Seconds>(timeout_, 10s));
}

/// Until a call is no longer in progress, its kernel may not be in the stream.
void Communicator::settle(Lock& lock, const std::string& operation, ncclResult_t status) {
  for (const Deadline deadline(timeout_); status != ncclSuccess; status = state_of(handle_)) {
    if (const std::string cause = trouble(operation, status, deadline); !cause.empty()) {
      abort(lock, cause);
      throw Error(*failure_);
    }
    deadline.elapsed() < 5ms ? std::this_thread::yield() : std::this_thread::sleep_for(1ms);
  }
}

void Communicator::check_oldest(Lock& lock) {
  while (!watched_.empty()) {
    // After some errors NCCL's kernels end by themselves, so being done does not mean success.
    // An error stays, so one that a call hides is found when that call's collective is checked.
    const bool is_done = events_.reached() > finished_;
    const ncclResult_t status = is_in_call_ ? ncclInProgress : state_of(handle_);
    if (!is_done || is_error(status)) {
      if (!oldest_) oldest_.emplace(timeout_);
      const std::string cause = trouble(watched_.front(), status, *oldest_);
      if (!cause.empty()) abort(lock, cause);
      return;
    }
    watched_.pop_front();
    ++finished_;
    oldest_.reset();
  }
}

void Communicator::abort(Lock& lock, const std::string& cause) {
  if (failure_) return;
  // The abort lets the GPU go on, so the results must be spoilt before it.
  failure_ = cuda::spoil_results(membership_.device, cause);
  watched_.clear();
  ncclComm_t handle = std::exchange(handle_, nullptr);
  if (handle == nullptr) return;
  // The abort frees what a call is using, so a call that is not stuck gets the time to return.
  changed_.wait_for(lock, 1s, [this] { return !is_in_call_; });
  await_end(on_detached_thread([handle] { nccl().abort(handle); }));
}

}  // namespace lockstep::dist::internal
