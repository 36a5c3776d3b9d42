#include "loop/precision.h"

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

namespace lockstep::train {
namespace {

std::string why_a_rank_has_no_tf32(dist::ProcessGroup& group) {
  std::string own = why_no_tf32(group.device());
  if (group.device() == Device::cpu() || group.size() == 1) return own;
  for (int rank = 0; const std::string& cause : dist::all_gather_strings(group, own)) {
    if (!cause.empty()) return fmt::format("on rank {} {}", rank, cause);
    ++rank;
  }
  return {};
}

}  // namespace

std::string why_no_tf32(Device device) {
  if (device == Device::cpu()) return "the CPU computes in fp32 only";
  const cuda::DeviceInfo gpu = cuda::device_info(device.index);
  if (gpu.has_bfloat16_and_tf32()) return {};
  return fmt::format("the {} has compute capability {}.{}, and tf32 and bf16 need 8.0", gpu.name,
                     gpu.major, gpu.minor);
}

std::optional<std::string> settle_precision(Options& options, const std::optional<Resume>& resume,
                                            dist::ProcessGroup& group) {
  // A rank that names its precision takes part too, as another may not have.
  const std::string obstacle = why_a_rank_has_no_tf32(group);
  if (options.precision != "auto") return std::nullopt;
  const bool on_gpu = group.device() != Device::cpu();
  options.precision = obstacle.empty() ? "tf32" : "fp32";
  std::string reason = obstacle.empty() ? "it uses tensor cores, which fp32 does not" : obstacle;

  if (resume) {
    const std::string earlier = recorded_precision(*resume);
    if (earlier == "fp32" || (earlier == "fp16" ? on_gpu : obstacle.empty())) {
      options.precision = earlier;
      reason = "the checkpoint's run has it";
    } else if (earlier == "tf32" || options.evaluate) {
      return fmt::format("--precision auto chose fp32, though the checkpoint's run has {}: {}",
                         earlier, obstacle);
    } else {
      internal::reject("cannot resume from {}: --precision was {}, but {}", resume->path.string(),
                       earlier, obstacle);
    }
  }
  if (!on_gpu) return std::nullopt;
  return fmt::format("--precision auto chose {}: {}", options.precision, reason);
}

}  // namespace lockstep::train
