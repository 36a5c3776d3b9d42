#include <set>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/version.h"

#include "checkpoint/provenance.h"
#include "commands.h"
#include "doctor/checks.h"

namespace lockstep::cli {
namespace {

void describe_cpu() {
  Findings::heading("CPU");
  Findings::fact("model", train::platform_of(Device::cpu()).at("processor"));
  Findings::fact("cores",
                 fmt::format("{} available, {} used, with {} kernels", cpu::available_cores(),
                             cpu::threads(), cpu::instruction_set()));
}

/// Returns whether NCCL can be used. What is missing matters only if the GPUs would need it.
bool check_components(int gpus, Findings& findings) {
  const std::vector<cuda::Component> components = cuda::components();
  if (!components.empty()) Findings::heading("Driver and libraries");
  bool has_nccl = false;
  for (const auto& [name, number, problem] : components) {
    if (name == "NCCL") has_nccl = problem.empty();
    const std::string advice = fmt::format(
        "Install {}, or add its folder to LD_LIBRARY_PATH. The copy in PyTorch's wheels serves, "
        "from site-packages/nvidia/*/lib.",
        name);
    if (problem.empty() || gpus == 0) {
      Findings::fact(name, problem.empty() ? number : problem);
    } else if (name == "NCCL" && gpus == 1) {
      findings.warn(name, problem + "; one GPU can do without", advice);
    } else {
      findings.fail(name, problem, advice);
    }
  }
  return has_nccl;
}

/// Returns whether all can be used.
bool check_gpus(int gpus, const DoctorOptions& options, Findings& findings) {
  if (gpus == 0) Findings::heading("No GPU: " + cuda::why_unusable() + ". Training uses the CPU.");
  bool all_are_usable = true;
  std::set<std::string> compared;
  for (int index = 0; index < gpus; ++index) {
    const cuda::DeviceInfo gpu = cuda::device_info(index);
    Findings::heading(fmt::format("GPU {}: {}, compute capability {}.{}, {} MiB", index, gpu.name,
                                  gpu.major, gpu.minor, gpu.memory_bytes >> 20));
    if (const std::string cause = cuda::why_unusable(index); !cause.empty()) {
      all_are_usable = false;
      findings.fail("unusable", cause,
                    "Mend what makes a GPU unusable, or hide that GPU with CUDA_VISIBLE_DEVICES.");
    } else if (!compared.insert(gpu.name).second) {
      Findings::fact("", "of the same kind as one above");
    } else if (!options.skip_operations) {
      compare_ops(Device::cuda(index), findings);
    }
  }
  return all_are_usable;
}

}  // namespace

train::Outcome doctor(const DoctorOptions& options) {
  fmt::print("Lockstep {}\n", version());
  Findings findings;
  describe_cpu();
  if (!options.skip_operations) compare_ops(Device::cpu(), findings);
  const int gpus = cuda::device_count();
  const bool has_nccl = check_components(gpus, findings);
  const bool gpus_are_usable = check_gpus(gpus, options, findings);
  if (!options.skip_collectives) {
    Findings::heading("Collectives");
    check_collectives(gpus_are_usable ? gpus : 0, has_nccl, findings);
  }
  return findings.conclude();
}

}  // namespace lockstep::cli
