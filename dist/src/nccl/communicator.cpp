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

bool is_error(ncclResult_t status) {
  return status != ncclSuccess && status != ncclInProgress;
}

std::string describe(ncclResult_t status) {
  std::string detail = nccl().get_last_error(nullptr);
  std::ranges::replace(detail, '\n', ' ');
  return fmt::format("NCCL failed: {}{}", nccl().get_error_string(status),
                     detail.empty() ? "" : " (" + detail + ")");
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

Communicator::Communicator(ProcessGroup& host, Supervisor& supervisor, Seconds timeout)
    : membership_(host.membership()), supervisor_(supervisor), timeout_(timeout) {
  cuda::compute_stream(host.device()).use();
  const ncclUniqueId id = shared_id(host);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;  // A call that blocks could not be aborted.
  settle("the start", nccl().init_rank(&handle_, host.size(), id, host.rank(), &config));
  watchdog_ = std::jthread([this](const std::stop_token& stop) { run_watchdog(stop); });
}

Communicator::~Communicator() {
  try {
    if (std::uncaught_exceptions() == 0) latest_launch_.wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the Watch has told on_failure.
  }
  {
    const std::scoped_lock lock(gate_->mutex);
    gate_->is_open = false;
  }
  std::unique_lock lock(mutex_);
  if (std::uncaught_exceptions() == 0) changed_.wait(lock, [this] { return watched_.empty(); });
  watched_.clear();
  shut_down();
}

Work Communicator::launch_if_agreed(const Operation& operation, std::function<void()> launch) {
  latest_launch_ = supervisor_.check(operation, [gate = gate_, launch = std::move(launch)] {
    const std::scoped_lock lock(gate->mutex);
    lockstep::internal::require(gate->is_open, "the process group was closed");
    launch();
  });
  return latest_launch_;
}

void Communicator::enqueue(const std::string& operation,
                           const std::function<ncclResult_t(ncclComm_t)>& calls) {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
  settle(operation, calls(handle_));
}

void Communicator::watch(std::string operation, std::shared_ptr<const cuda::Event> done) {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
  watched_.push_back({std::move(operation), std::move(done)});
}

void Communicator::throw_if_failed() {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
}

/// Until a call is no longer in progress, its kernel may not be in the stream.
void Communicator::settle(const std::string& operation, ncclResult_t status) {
  for (const Deadline deadline(timeout_); status != ncclSuccess; status = state()) {
    if (const std::string cause = trouble(operation, status, deadline); !cause.empty()) {
      abort(cause);
      throw Error(*failure_);
    }
    deadline.elapsed() < 5ms ? std::this_thread::yield() : std::this_thread::sleep_for(1ms);
  }
}

ncclResult_t Communicator::state() const {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t status = nccl().get_async_error(handle_, &state);
  return is_error(status) ? status : state;
}

/// Why to give up waiting, or nothing.
std::string Communicator::trouble(const std::string& operation, ncclResult_t status,
                                  const Deadline& deadline) const {
  Watch& watch = supervisor_.watch();
  if (is_error(status)) return watch.explain(describe(status), operation, deadline);
  if (!deadline.has_passed()) return watch.verdict();
  return watch.explain(
      fmt::format("timed out after {:g} s waiting for the other ranks' GPUs", timeout_.count()),
      operation, deadline);
}

void Communicator::run_watchdog(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    try {
      check_oldest();
    } catch (const std::exception& error) {
      abort(error.what());
    }
    if (watched_.empty()) changed_.notify_all();
    changed_.wait_for(lock, stop, watchdog_period, [] { return false; });
  }
}

void Communicator::check_oldest() {
  while (!watched_.empty()) {
    // After some errors NCCL's kernels end by themselves, so being done does not mean success.
    const bool is_done = watched_.front().done->is_reached();
    const ncclResult_t status = state();
    if (!is_done || is_error(status)) {
      if (!oldest_) oldest_.emplace(timeout_);
      const std::string cause = trouble(watched_.front().operation, status, *oldest_);
      if (!cause.empty()) abort(cause);
      return;
    }
    watched_.pop_front();
    oldest_.reset();
  }
}

void Communicator::abort(const std::string& cause) {
  if (failure_) return;
  // The abort lets the GPU go on, so the results must be spoilt before it.
  failure_ = cuda::spoil_results(membership_.device, cause);
  watched_.clear();
  shut_down();
}

/// Unlike ncclCommDestroy, this never waits for a peer.
void Communicator::shut_down() {
  cudaSetDevice(membership_.device.index);
  if (handle_ != nullptr) nccl().abort(std::exchange(handle_, nullptr));
}

}  // namespace lockstep::dist::internal
