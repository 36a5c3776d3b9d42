#pragma once

#include <nccl.h>

#include "lockstep/internal/cuda/library.h"

namespace lockstep::cuda {

/// Every function of NCCL that Lockstep calls.
struct Nccl {
  static Symbol find(const char* name) { return {"libnccl.so.2", name}; }

  decltype(&ncclGetVersion) get_version = find("ncclGetVersion");
  decltype(&ncclGetErrorString) get_error_string = find("ncclGetErrorString");
  decltype(&ncclGetLastError) get_last_error = find("ncclGetLastError");
  decltype(&ncclGetUniqueId) get_unique_id = find("ncclGetUniqueId");
  decltype(&ncclCommInitRankConfig) init_rank = find("ncclCommInitRankConfig");
  decltype(&ncclCommGetAsyncError) get_async_error = find("ncclCommGetAsyncError");
  decltype(&ncclCommFinalize) finalize = find("ncclCommFinalize");
  decltype(&ncclCommAbort) abort = find("ncclCommAbort");
  decltype(&ncclGroupStart) group_start = find("ncclGroupStart");
  decltype(&ncclGroupEnd) group_end = find("ncclGroupEnd");
  decltype(&ncclSend) send = find("ncclSend");
  decltype(&ncclRecv) receive = find("ncclRecv");
  decltype(&ncclAllReduce) all_reduce = find("ncclAllReduce");
  decltype(&ncclBroadcast) broadcast = find("ncclBroadcast");
  decltype(&ncclAllGather) all_gather = find("ncclAllGather");
};

inline const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

}  // namespace lockstep::cuda
