#include "train/device.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "lockstep/dist/init.h"
#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"

#include "train/console.h"
#include "train/simulated_link.h"

namespace lockstep::train {

using internal::reject;

namespace {

void require_fp32_on_cpu(const Config& config, const std::string& why_cpu) {
  if (config.precision == "fp32") return;
  reject("--precision {}: the CPU computes in fp32 only{}", config.precision,
         why_cpu.empty() ? "" : ", and " + why_cpu);
}

/// The main thread gets the same error from its next collective, and then ends the run in good
/// order. But it may be in the middle of a long step.
void exit_after_grace(const std::string& cause) {
  const auto leave = [line = "error: " + cause + "\n"](std::chrono::seconds grace) {
    std::this_thread::sleep_for(grace);
    std::fputs(line.c_str(), stderr);
    std::_Exit(1);
  };
  try {
    std::thread(leave, std::chrono::seconds(2)).detach();
  } catch (const std::system_error&) {
    leave({});
  }
}

}  // namespace

std::unique_ptr<dist::ProcessGroup> join_group(const Config& config) {
  dist::InitOptions options{.rank = config.rank,
                            .world_size = config.world_size,
                            .local_rank = config.local_rank,
                            .url = config.dist_url,
                            .timeout = std::chrono::duration<double>(config.dist_timeout),
                            .gpu = config.gpu,
                            .on_failure = exit_after_grace};
  if (config.device == "auto") options.device = dist::DeviceChoice::automatic;
  if (config.device == "cuda") options.device = dist::DeviceChoice::cuda;
  if (config.dist_backend == "gloo" || simulated_link(config))
    options.backend = dist::Backend::gloo;
  if (config.dist_backend == "nccl") options.backend = dist::Backend::nccl;

  // Where it is plain already, the user need not wait for the other ranks to hear it.
  if (config.device == "cpu") require_fp32_on_cpu(config, "");
  if (config.device != "cpu" && cuda::device_count() == 0) {
    if (config.device == "cuda") reject("--device cuda: {}", cuda::why_unusable());
    require_fp32_on_cpu(config, cuda::why_unusable());
  }

  cuda::set_deterministic(!config.no_deterministic);
  cuda::set_tf32(config.precision == "tf32");
  return dist::init_process_group(options);
}

void check_precision(const Config& config, const dist::Membership& self) {
  if (self.device == Device::cpu()) return require_fp32_on_cpu(config, self.reason);
  const cuda::DeviceInfo gpu = cuda::device_info(self.device.index);
  if ((config.precision == "bf16" || config.precision == "tf32") && !gpu.has_bfloat16_and_tf32()) {
    reject("--precision {} needs compute capability 8.0, and the {} has {}.{}; use fp16 or fp32",
           config.precision, gpu.name, gpu.major, gpu.minor);
  }
}

std::optional<DType> compute_type(const Config& config) {
  if (config.precision == "fp16") return DType::float16;
  if (config.precision == "bf16") return DType::bfloat16;
  return std::nullopt;
}

std::string describe_device(Device device) {
  if (device != Device::cpu())
    return fmt::format("{}, {}", device, cuda::device_info(device.index).name);
  return fmt::format("cpu, {}, {}", cpu::instruction_set(), counted(cpu::threads(), "thread"));
}

std::vector<std::string> notes_on_device(const Config& config, const dist::Membership& self) {
  std::vector<std::string> notes;
  if (self.device == Device::cpu()) {
    if (config.device == "auto") notes.push_back("--device auto chose the CPU: " + self.reason);
    if (config.no_deterministic)
      notes.emplace_back("the CPU has nothing faster for --no-deterministic to allow");
    return notes;
  }
  if (config.device == "auto")
    notes.emplace_back("--device auto chose the GPU, as it found one with all its libraries");
  if (self.size == 1) return notes;
  if (self.backend == dist::Backend::nccl) {
    notes.emplace_back("gradients travel over NCCL");
  } else {
    notes.push_back("gradients travel over Gloo, by way of host memory" +
                    (self.reason.empty() ? "" : ": " + self.reason));
  }
  return notes;
}

}  // namespace lockstep::train
