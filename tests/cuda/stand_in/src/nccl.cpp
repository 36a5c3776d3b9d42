// NCCL's entry points: they check each call, and gather the calls of a group.

#include <map>
#include <utility>

#include <nccl.h>

#include "gpus.h"
#include "libraries.h"
#include "memory.h"
#include "nccl_communicator.h"

namespace lockstep::stand_in {
namespace {

using Kind = Signature::Kind;

struct Communicators {
  std::map<uintptr_t, std::shared_ptr<Communicator>> living;
  uintptr_t last_handle = 0;
};

struct Group {
  int depth = 0;
  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
};
thread_local Group group;

Communicator& communicator_of(const char* call, ncclComm_t handle) {
  const auto& living = immortal<Communicators>().living;
  const auto found = living.find(reinterpret_cast<uintptr_t>(handle));
  if (found == living.end()) violation("%s on a communicator that ncclCommAbort has freed", call);
  return *found->second;
}

/// NCCL can be captured, but its abort then waits until the graph is destroyed.
Stream& eager_stream_of(const char* call, cudaStream_t handle) {
  Stream& stream = stream_of(call, handle);
  if (stream.capture) violation("%s on a capturing stream: NCCL must stay outside graphs", call);
  return stream;
}

ncclResult_t get_version(int* version) {
  *version = settings().nccl_version;
  return ncclSuccess;
}

const char* get_error_string(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error";
    case ncclSystemError: return "unhandled system error";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote process exited or there was a network error";
    case ncclInProgress: return "NCCL operation in progress";
    default: return "unknown result code";
  }
}

const char* get_last_error(ncclComm_t /*communicator*/) {
  return last_nccl_error();
}

ncclResult_t get_unique_id(ncclUniqueId* id) {
  const Lock lock = lock_machine();
  *id = create_fabric();
  return ncclSuccess;
}

ncclResult_t init_rank(ncclComm_t* handle, int rank_count, ncclUniqueId id, int rank,
                       ncclConfig_t* config) {
  Lock lock = lock_machine();
  if (start_context() != cudaSuccess) return ncclUnhandledCudaError;
  const ncclConfig_t blank = NCCL_CONFIG_INITIALIZER;
  if (!config || config->size != blank.size || config->magic != blank.magic) {
    violation("an NCCL configuration must start from NCCL_CONFIG_INITIALIZER");
  }
  const bool is_blocking = config->blocking != 0;
  if (!is_blocking && current_settings().nccl_version < NCCL_VERSION(2, 27, 3)) {
    violation("a non-blocking communicator hangs at random before NCCL 2.27.3");
  }
  if (rank < 0 || rank >= rank_count || rank_count > max_ranks) {
    violation("NCCL rank %d of %d: at most %d ranks are modelled", rank, rank_count, max_ranks);
  }
  const auto made = Communicator::join(id, rank, rank_count, is_blocking);
  const ncclResult_t status = is_blocking ? made->block(lock) : ncclInProgress;
  auto& all = immortal<Communicators>();
  all.living[++all.last_handle] = made;
  *handle = reinterpret_cast<ncclComm_t>(all.last_handle);  // NOLINT(performance-no-int-to-ptr)
  return status;
}

ncclResult_t get_async_error(ncclComm_t handle, ncclResult_t* state) {
  const Lock lock = lock_machine();
  *state = communicator_of("ncclCommGetAsyncError", handle).poll();
  return ncclSuccess;
}

ncclResult_t abort_communicator(ncclComm_t handle) {
  Lock lock = lock_machine();
  if (!handle) return ncclSuccess;
  communicator_of("ncclCommAbort", handle).abort();
  immortal<Communicators>().living.erase(reinterpret_cast<uintptr_t>(handle));
  while (current_settings().stall == Stall::abort) pause_unlocked(lock);
  return ncclSuccess;
}

/// Here a finished kernel has nothing left to send.
ncclResult_t finalize_communicator(ncclComm_t handle) {
  const Lock lock = lock_machine();
  return communicator_of("ncclCommFinalize", handle).state();
}

ncclResult_t launch_group(Lock& lock) {
  std::vector<Call> calls = std::exchange(group.calls, {});
  if (calls.empty()) return ncclSuccess;
  Communicator& communicator = communicator_of("ncclGroupEnd", group.communicator);
  if (communicator.state() != ncclSuccess) return communicator.state();
  communicator.launch_late(std::move(calls), eager_stream_of("ncclGroupEnd", group.stream));
  return communicator.is_blocking() ? communicator.block(lock) : ncclInProgress;
}

ncclResult_t group_start() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t group_end() {
  Lock lock = lock_machine();
  if (group.depth == 0) violation("ncclGroupEnd without ncclGroupStart");
  return --group.depth == 0 ? launch_group(lock) : ncclSuccess;
}

void check_buffers(const char* name, const Communicator& communicator, const Call& call,
                   size_t source_bytes) {
  const bool gathers = call.signature.kind == Kind::all_gather;
  const size_t bytes = call.signature.bytes();
  const size_t parts = gathers ? communicator.rank_count() : 1;
  const size_t target_bytes = call.send_to == Call::no_peer ? parts * bytes : 0;
  const size_t alignment = bytes / std::max<size_t>(call.signature.count, 1);
  require_device_range("NCCL's send buffer", communicator.gpu(), call.source, source_bytes,
                       alignment);
  require_device_range("NCCL's receive buffer", communicator.gpu(), call.target, target_bytes,
                       alignment);
  const size_t own_offset = gathers ? communicator.rank() * bytes : 0;
  // NOLINTNEXTLINE(readability-suspicious-call-argument): the two ranges are alike.
  if (overlap(call.source, source_bytes, call.target, target_bytes) &&
      call.source != static_cast<const std::byte*>(call.target) + own_offset) {
    violation("the buffers of %s overlap, but not as its in-place form asks", name);
  }
}

/// `named_rank` is the call's peer or root, if it has one.
ncclResult_t submit(const char* name, const Call& call, int named_rank, ncclComm_t handle,
                    cudaStream_t stream, int64_t Counters::* counter) {
  Lock lock = lock_machine();
  const Communicator& communicator = communicator_of(name, handle);
  if (communicator.state() == ncclInProgress) {
    violation("%s while the communicator is in progress: poll ncclCommGetAsyncError first", name);
  }
  if (communicator.state() != ncclSuccess) return communicator.state();
  if (eager_stream_of(name, stream).gpu != communicator.gpu()) {
    violation("%s on a stream of another GPU than the communicator's", name);
  }
  if (named_rank < 0 || named_rank >= communicator.rank_count()) {
    violation("%s names rank %d of %d", name, named_rank, communicator.rank_count());
  }
  if (!group.calls.empty() && (handle != group.communicator || stream != group.stream)) {
    violation("an NCCL group over several communicators or streams is not modelled");
  }
  const bool sends = call.signature.kind == Kind::broadcast ? named_rank == communicator.rank()
                                                            : call.receive_from == Call::no_peer;
  const size_t source_bytes = sends ? call.signature.bytes() : 0;
  check_buffers(name, communicator, call, source_bytes);
  ++(process_counters().*counter);
  process_counters().nccl_bytes_sent += static_cast<int64_t>(source_bytes);

  // NCCL drops an empty collective, so it is no barrier.
  if (call.signature.count == 0 && call.signature.kind != Kind::point_to_point) return ncclSuccess;
  group.communicator = handle;
  group.stream = stream;
  group.calls.push_back(call);
  return group.depth == 0 ? launch_group(lock) : ncclSuccess;
}

ncclResult_t all_reduce(const void* source, void* target, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, ncclComm_t handle, cudaStream_t stream) {
  if (type != ncclFloat32 || operation != ncclSum) violation("only a sum of floats is modelled");
  const Call call = {{Kind::all_reduce, type, 0, count}, source, target};
  return submit("ncclAllReduce", call, 0, handle, stream, &Counters::nccl_all_reduces);
}

ncclResult_t broadcast(const void* source, void* target, size_t count, ncclDataType_t type,
                       int root, ncclComm_t handle, cudaStream_t stream) {
  const Call call = {{Kind::broadcast, type, root, count}, source, target};
  return submit("ncclBroadcast", call, root, handle, stream, &Counters::nccl_broadcasts);
}

ncclResult_t all_gather(const void* source, void* target, size_t count, ncclDataType_t type,
                        ncclComm_t handle, cudaStream_t stream) {
  const Call call = {{Kind::all_gather, type, 0, count}, source, target};
  return submit("ncclAllGather", call, 0, handle, stream, &Counters::nccl_all_gathers);
}

ncclResult_t send_to(const void* source, size_t count, ncclDataType_t type, int peer,
                     ncclComm_t handle, cudaStream_t stream) {
  const Call call = {
      .signature = {Kind::point_to_point, type, 0, count}, .source = source, .send_to = peer};
  return submit("ncclSend", call, peer, handle, stream, &Counters::nccl_sends);
}

ncclResult_t receive_from(void* target, size_t count, ncclDataType_t type, int peer,
                          ncclComm_t handle, cudaStream_t stream) {
  const Call call = {
      .signature = {Kind::point_to_point, type, 0, count}, .target = target, .receive_from = peer};
  return submit("ncclRecv", call, peer, handle, stream, &Counters::nccl_receives);
}

}  // namespace

std::vector<Export> nccl_exports() {
  return {STAND_IN_EXPORT(ncclGetVersion, get_version),
          STAND_IN_EXPORT(ncclGetErrorString, get_error_string),
          STAND_IN_EXPORT(ncclGetLastError, get_last_error),
          STAND_IN_EXPORT(ncclGetUniqueId, get_unique_id),
          STAND_IN_EXPORT(ncclCommInitRankConfig, init_rank),
          STAND_IN_EXPORT(ncclCommGetAsyncError, get_async_error),
          STAND_IN_EXPORT(ncclCommFinalize, finalize_communicator),
          STAND_IN_EXPORT(ncclCommAbort, abort_communicator),
          STAND_IN_EXPORT(ncclGroupStart, group_start),
          STAND_IN_EXPORT(ncclGroupEnd, group_end),
          STAND_IN_EXPORT(ncclAllReduce, all_reduce),
          STAND_IN_EXPORT(ncclBroadcast, broadcast),
          STAND_IN_EXPORT(ncclAllGather, all_gather),
          STAND_IN_EXPORT(ncclSend, send_to),
          STAND_IN_EXPORT(ncclRecv, receive_from)};
}

}  // namespace lockstep::stand_in
