#include "loop/device.h"

#include <chrono>
#include <utility>

#include "lockstep/dist/init.h"
#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/train/trainer.h"

#include "options/task_options.h"
#include "text/format.h"

namespace lockstep::train {

using internal::reject;

namespace {

void require_fp32_on_cpu(const Options& options, const std::string& why_cpu) {
  if (options.precision == "auto" || options.precision == "fp32") return;
  reject("--precision {}: the CPU computes in fp32 only{}", options.precision,
         why_cpu.empty() ? "" : ", and " + why_cpu);
}

}  // namespace

std::unique_ptr<dist::ProcessGroup> init_process_group(
    const Options& options, std::function<void(const std::string&)> on_failure) {
  Options place{.device = options.device, .gpu = options.gpu};
  split_device(place);
  dist::InitOptions init{.rank = options.rank,
                         .world_size = options.world_size,
                         .local_rank = options.local_rank,
                         .url = options.dist_url,
                         .timeout = std::chrono::duration<double>(options.dist_timeout),
                         .gpu = place.gpu,
                         .on_failure = std::move(on_failure)};
  if (options.device == "auto") init.device = dist::DeviceChoice::automatic;
  if (place.device == "cuda") init.device = dist::DeviceChoice::cuda;
  if (options.dist_backend == "gloo" || simulated_link(options)) init.backend = dist::Backend::gloo;
  if (options.dist_backend == "nccl") init.backend = dist::Backend::nccl;

  // Where it is plain already, the user need not wait for the other ranks to hear it.
  if (options.device == "cpu") require_fp32_on_cpu(options, "");
  if (options.device != "cpu" && cuda::device_count() == 0) {
    if (place.device == "cuda") reject("--device cuda: {}", cuda::why_unusable());
    require_fp32_on_cpu(options, cuda::why_unusable());
  }

  configure_backends(options);
  return dist::init_process_group(init);
}

void configure_backends(const Options& options) {
  if (options.threads) cpu::set_threads(static_cast<int>(*options.threads));
  cuda::set_deterministic(!options.no_deterministic);
  cuda::set_tf32(options.precision == "tf32");
}

void check_precision(const Options& options, const dist::Membership& self) {
  if (self.device == Device::cpu()) return require_fp32_on_cpu(options, self.reason);
  const cuda::DeviceInfo gpu = cuda::device_info(self.device.index);
  if ((options.precision == "bf16" || options.precision == "tf32") &&
      !gpu.has_bfloat16_and_tf32()) {
    reject("--precision {} needs compute capability 8.0, and the {} has {}.{}; use fp16 or fp32",
           options.precision, gpu.name, gpu.major, gpu.minor);
  }
}

std::optional<DType> compute_type(const Options& options) {
  if (options.precision == "fp16") return DType::float16;
  if (options.precision == "bf16") return DType::bfloat16;
  return std::nullopt;
}

std::string describe_device(Device device) {
  if (device != Device::cpu())
    return fmt::format("{}, {}", device, cuda::device_info(device.index).name);
  return fmt::format("cpu, {}, {}", cpu::instruction_set(), counted(cpu::threads(), "thread"));
}

std::vector<std::string> notes_on_device(const Options& options, const dist::Membership& self) {
  std::vector<std::string> notes;
  if (self.device == Device::cpu()) {
    if (options.device == "auto") notes.push_back("--device auto chose the CPU: " + self.reason);
    if (options.no_deterministic)
      notes.emplace_back("the CPU has nothing faster for --no-deterministic to allow");
    return notes;
  }
  if (options.device == "auto")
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

std::optional<dist::LinkOptions> simulated_link(const Options& options) {
  if (!options.simulated_latency_ms && !options.simulated_mbps) return std::nullopt;
  dist::LinkOptions link{.latency = std::chrono::duration<double, std::milli>(
                             options.simulated_latency_ms.value_or(0))};
  if (options.simulated_mbps) link.megabits_per_second = *options.simulated_mbps;
  return link;
}

std::string describe_link(const Options& options, int world_size) {
  std::vector<std::string> limits;
  if (options.simulated_latency_ms)
    limits.push_back(fmt::format("{:g} ms", *options.simulated_latency_ms));
  if (options.simulated_mbps) limits.push_back(fmt::format("{:g} Mbit/s", *options.simulated_mbps));
  if (limits.empty() || world_size == 1) return {};
  return fmt::format("simulated link of {}", fmt::join(limits, " and "));
}

}  // namespace lockstep::train
