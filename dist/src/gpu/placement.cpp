#include "gpu/placement.h"

#include <algorithm>
#include <map>

#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"
#include "lockstep/tensor/cuda.h"

#include "nccl/nccl_group.h"

namespace lockstep::dist::internal {

using lockstep::internal::reject;

namespace {

bool demands_gpu(const InitOptions& options) {
  return options.device == DeviceChoice::cuda || options.gpu || options.backend == Backend::nccl;
}

void require_same(ProcessGroup& host, const std::string& own) {
  const std::vector<std::string> all = all_gather_strings(host, own);
  const auto other =
      std::ranges::find_if(all, [&](const std::string& one) { return one != all[0]; });
  if (other != all.end())
    reject("the ranks differ: rank 0 {}, but rank {} {}", all[0], other - all.begin(), *other);
}

void require_one_kind_of_device(const Membership& membership, ProcessGroup& host) {
  const std::string why = membership.reason.empty() ? "" : " (" + membership.reason + ")";
  const std::vector<std::string> all =
      all_gather_strings(host, membership.device == Device::cpu() ? "the CPU" + why : "");
  const auto on_gpu = std::ranges::find(all, "");
  const auto on_cpu = std::ranges::find_if_not(all, &std::string::empty);
  if (on_gpu == all.end() || on_cpu == all.end()) return;
  reject(
      "rank {} computes on a GPU, but rank {} on {}; they would drift apart, so give all the same "
      "--device",
      on_gpu - all.begin(), on_cpu - all.begin(), *on_cpu);
}

/// Empty if nothing stands in NCCL's way.
std::string obstacle_to_nccl(Device gpu, ProcessGroup& host) {
  // NCCL takes processes with different NCCL_HOSTIDs to be on different machines.
  const std::string identity =
      cuda::device_info(gpu.index).uuid + lockstep::internal::environment_variable("NCCL_HOSTID");
  std::map<std::string, int> first_users;
  for (int rank = 0; const std::string& used : all_gather_strings(host, identity)) {
    if (const auto [first, is_new] = first_users.emplace(used, rank); !is_new) {
      return fmt::format("rank {} and rank {} share a GPU, and NCCL needs one for each rank",
                         first->second, rank);
    }
    ++rank;
  }
  for (int rank = 0; const std::string& problem : all_gather_strings(host, why_no_nccl())) {
    if (!problem.empty()) return fmt::format("rank {} has no NCCL: {}", rank, problem);
    ++rank;
  }
  return {};
}

}  // namespace

void check_device_options(const InitOptions& options) {
  if (options.device == DeviceChoice::cpu) {
    if (options.backend == Backend::nccl)
      reject("the nccl backend needs GPUs, but the device is the CPU; use gloo");
    if (options.gpu) reject("GPU {} was named, but the device is the CPU", *options.gpu);
  }
  // Which GPU is this rank's may depend on the rendezvous, but with none it makes no difference.
  if (!demands_gpu(options) || (!options.gpu && cuda::device_count() > 0)) return;
  if (const std::string cause = cuda::why_unusable(options.gpu.value_or(0)); !cause.empty()) {
    reject("cannot use {}: {}",
           options.backend == Backend::nccl ? "nccl, which needs cuda" : "cuda", cause);
  }
}

void choose_device(Membership& membership, const InitOptions& options) {
  if (options.device == DeviceChoice::cpu) return;
  const int index = options.gpu.value_or(membership.local_rank % std::max(cuda::device_count(), 1));
  membership.reason = cuda::why_unusable(index);
  if (membership.reason.empty()) {
    membership.device = Device::cuda(index);
  } else if (demands_gpu(options)) {
    reject("cannot use {}: {}", Device::cuda(index), membership.reason);
  }
}

void choose_backend(Membership& membership, const InitOptions& options, ProcessGroup& host) {
  require_one_kind_of_device(membership, host);
  if (membership.device == Device::cpu()) return;
  const char* wish = options.backend == Backend::nccl ? "asks for nccl" : "asks for gloo";
  require_same(host, options.backend ? wish : "leaves the backend open");
  require_same(host, cuda::deterministic() ? "is deterministic" : "is not deterministic");
  if (options.backend == Backend::gloo) return;

  membership.reason = obstacle_to_nccl(membership.device, host);
  if (membership.reason.empty()) {
    membership.backend = Backend::nccl;
  } else if (options.backend == Backend::nccl) {
    reject("cannot use nccl: {}; the gloo backend can do without, by way of host memory",
           membership.reason);
  }
}

}  // namespace lockstep::dist::internal
