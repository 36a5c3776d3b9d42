#include "nccl_communicator.h"

#include <chrono>
#include <cstdio>
#include <set>
#include <thread>

#include <unistd.h>

#include "environment.h"
#include "gpus.h"

namespace lockstep::stand_in {
namespace {

std::array<char, 256> last_message = {};

using StalledGpus = std::set<int>;

}  // namespace

std::shared_ptr<Communicator> Communicator::join(const ncclUniqueId& id, int rank, int rank_count,
                                                 bool is_blocking) {
  auto made = std::make_shared<Communicator>();
  made->rank_ = rank;
  made->rank_count_ = rank_count;
  made->gpu_ = current_gpu();
  made->is_blocking_ = is_blocking;
  made->fabric_ = attach_fabric(id);
  if (!made->fabric_) {
    made->fail(ncclSystemError, "cannot connect to the process that made the id");
    return made;
  }
  Member& member = made->fabric_->members[rank];
  if (member.state.exchange(Member::State::joining) != Member::State::absent) {
    violation("NCCL rank %d joined twice with one id", rank);
  }
  member.process = getpid();
  member.rank_count = rank_count;
  member.gpu = made->gpu_;
  member.host_hash = std::hash<std::string_view>()(environment_variable("NCCL_HOSTID"));
  member.state = Member::State::joined;
  std::thread([made] { made->keep_moving(); }).detach();
  return made;
}

void Communicator::launch_late(std::vector<Call> calls, Stream& stream) {
  late_ = Launch{std::make_shared<Exchange>(rank_, rank_count_, gpu_, std::move(calls)), &stream};
  ++stream.late_nccl_launches;
  state_ = ncclInProgress;
}

ncclResult_t Communicator::poll() {
  if (!late_) {
    if (state_ == ncclInProgress && current_settings().stall != Stall::start) check_members();
  } else if (!late_->polled) {
    late_->polled = true;  // One poll is not enough.
  } else {
    queue_kernel(*late_);
    late_.reset();
    if (state_ == ncclInProgress) state_ = ncclSuccess;
  }
  return state_;
}

ncclResult_t Communicator::block(Lock& lock) {
  const auto self = shared_from_this();  // The abort drops the handle's share.
  while (late_ && current_settings().stall == Stall::connect) pause_unlocked(lock);
  while (!aborted_ && poll() == ncclInProgress) {
    if (!late_) pause_unlocked(lock);
  }
  return aborted_ ? ncclInternalError : state_;
}

void Communicator::abort() {
  aborted_ = true;
  if (is_stalled_) immortal<StalledGpus>().erase(gpu_);
  if (late_) --late_->stream->late_nccl_launches;
  late_.reset();
  if (fabric_) fabric_->members[rank_].state = Member::State::aborted;
  fabric_.reset();
}

void Communicator::check_members() {
  const auto members = std::span(fabric_->members).first(rank_count_);
  for (const Member& member : members) {
    if (!member.has_joined()) return;
    if (member.rank_count != rank_count_) {
      violation("NCCL ranks disagree on their number: %d and %d", rank_count_, member.rank_count);
    }
  }
  for (size_t i = 0; i < members.size(); ++i) {
    for (size_t j = i + 1; j < members.size(); ++j) {
      if (members[i].gpu != members[j].gpu || members[i].host_hash != members[j].host_hash)
        continue;
      return fail(ncclInvalidUsage, "Duplicate GPU detected : rank " + std::to_string(i) +
                                        " and rank " + std::to_string(j) + " both on CUDA device " +
                                        std::to_string(members[i].gpu));
    }
  }
  state_ = ncclSuccess;
}

void Communicator::queue_kernel(const Launch& launch) {
  Stream& stream = *launch.stream;
  --stream.late_nccl_launches;
  // A communicator's kernels run in the order of the calls, whichever streams they are on.
  stream.queue.push_back(
      {"an NCCL kernel", last_kernel_, [self = shared_from_this(), exchange = launch.exchange] {
         return self->run_kernel(*exchange);
       }});
  last_kernel_ = stream.end();
  if (current_settings().stall == Stall::kernel) {
    is_stalled_ = true;
    immortal<StalledGpus>().insert(gpu_);
  }
}

Progress Communicator::run_kernel(Exchange& exchange) {
  if (aborted_) return Progress::finished;
  if (has_stalled_kernel(gpu_)) return Progress::blocked;
  const Progress progress = exchange.attempt(*fabric_);
  if (progress != Progress::blocked || current_settings().lost_peer != LostPeer::error) {
    return progress;
  }
  std::vector<int> lost = exchange.awaited_peers(*fabric_);
  std::erase_if(lost, [&](int peer) { return !fabric_->members[peer].lost(); });
  if (lost.empty()) return progress;

  // The peer may have done its part just before it left.
  const Progress again = exchange.attempt(*fabric_);
  if (again != Progress::blocked) return again;
  for (const int peer : exchange.awaited_peers(*fabric_)) {
    if (peer != lost.front()) continue;
    fail(ncclRemoteError, "Connection closed by remote peer, rank " + std::to_string(peer));
  }
  return again;
}

// A GPU does its part of a collective even if its host never waits for it. So kernels that have
// lain in the queue for a while are run, or the peers would wait for ever.
void Communicator::keep_moving() {
  constexpr std::chrono::milliseconds patience(200);
  constexpr std::chrono::milliseconds retry(1);
  Marker overdue;
  Lock lock = lock_machine();
  while (!aborted_) {
    const bool blocked = !overdue.reached() && !advance_to(overdue);
    if (!blocked) overdue = last_kernel_;
    lock.unlock();
    std::this_thread::sleep_for(blocked ? retry : patience);
    lock.lock();
  }
}

void Communicator::fail(ncclResult_t error, const std::string& message) {
  state_ = error;
  std::snprintf(last_message.data(), last_message.size(), "%s", message.c_str());
}

bool has_stalled_kernel(int gpu) {
  return current_settings().stall == Stall::kernel && immortal<StalledGpus>().contains(gpu);
}

const char* last_nccl_error() {
  return last_message.data();
}

}  // namespace lockstep::stand_in
