#include "bench/request.h"

#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"

#include "bench/measure.h"
#include "loop/device.h"
#include "loop/precision.h"
#include "options/task_options.h"
#include "vision/architectures.h"
#include "vision/flags.h"
#include "vision/model_card.h"

namespace lockstep::cli::bench {
namespace {

using internal::reject;

std::string default_dataset(const Request& request) {
  if (request.arch == small_workload.arch) return small_workload.dataset;
  const bool needs_photos =
      !request.arch.empty() && !vision::architecture(request.arch).takes_small_pictures;
  return needs_photos || request.image_size > 0 ? "imagenet" : usual_workload.dataset;
}

void settle_network(Request& request, const vision::DatasetInfo& set) {
  const bool is_small = set.family == vision::dataset_info(small_workload.dataset).family;
  if (request.arch.empty()) request.arch = (is_small ? small_workload : usual_workload).arch;
  request.weight_decay = is_small ? 0 : 1e-4;
  if (!vision::architecture(request.arch).takes(set.stem()))
    reject("--arch {} does not take the pictures of --dataset {}", request.arch, set.name);
  if (request.image_size == 0) {
    request.image_size = set.is_folders() ? vision::imagenet_card().crop : set.side;
  } else if (set.is_folders()) {
    vision::image_size_in_epoch(std::to_string(request.image_size), request.arch, 0);
  } else {
    reject("--image-size needs --dataset imagenet: the pictures of {} have one size", set.name);
  }
}

void settle_batch(Request& request, const vision::DatasetInfo& set) {
  if (request.batch_size == 0) request.batch_size = set.is_folders() ? 32 : 128;
  const int64_t global = request.global_batch_size.value_or(request.batch_size * request.ranks);
  if (global % request.ranks != 0)
    reject("--global-batch-size {} does not divide evenly among {} ranks", global, request.ranks);
  if (global > set.training_samples) {
    reject("a batch of {} in all is more than the {} samples of {}", global, set.training_samples,
           set.name);
  }
  request.batch_size = global / request.ranks;
  if (request.workers < 0) request.workers = set.is_folders() ? 4 : 1;
  if (request.kind != Kind::loader && request.batch_size == 1 && set.is_folders() &&
      request.image_size <= vision::architecture(request.arch).stride_of_batch_norm) {
    reject("a batch of 1 at {} px leaves batch norm a single value for each channel",
           request.image_size);
  }
}

void settle_bytes(Request& request) {
  if (request.bytes.empty()) request.bytes = {4, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20};
  for (const int64_t bytes : request.bytes) {
    if (bytes % 4 != 0) reject("--bytes {}: expected whole float32 values, of 4 bytes each", bytes);
  }
}

void check_backend(const Request& request) {
  if (request.dist_backend != "auto" && request.ranks == 1)
    reject("--dist-backend has no use on one rank");
  if (request.dist_backend == "nccl" && request.device == "cpu")
    reject("--dist-backend nccl needs GPUs, but the device is the CPU");
}

double default_seconds(Kind kind) {
  if (kind == Kind::step) return 3;
  return kind == Kind::ops ? 0.1 : 0.5;
}

}  // namespace

Device first_device(const Request& request) {
  return request.device == "cpu" ? Device::cpu()
                                 : Device::cuda(static_cast<int>(request.gpu.value_or(0)));
}

int gpus_used(const Request& request, int ranks) {
  if (request.device == "cpu") return 0;
  return request.gpu ? 1 : std::min(ranks, cuda::device_count());
}

void settle_device(Request& request, int ranks) {
  train::split_device(request);
  const std::string why_cpu =
      request.device == "cpu" ? "" : cuda::why_unusable(first_device(request).index);
  if (request.device == "cuda" && !why_cpu.empty()) reject("--device cuda: {}", why_cpu);
  const bool on_gpu = request.device != "cpu" && why_cpu.empty();
  request.device = on_gpu ? "cuda" : "cpu";
  train::check_precision(request, {.device = first_device(request), .reason = why_cpu});
  if (on_gpu && request.threads) reject("--threads has no use on a GPU; add --device cpu");
  if (!on_gpu && request.no_deterministic)
    reject("--no-deterministic has no use on the CPU, which has nothing faster to allow");
  if (!on_gpu && request.no_cuda_graph) reject("--no-cuda-graph has no use on the CPU");
  if (request.precision != "auto") return;
  bool has_tf32 = on_gpu;
  for (int next = 0; next < gpus_used(request, ranks); ++next)
    has_tf32 &= train::why_no_tf32(Device::cuda(first_device(request).index + next)).empty();
  request.precision = has_tf32 ? "tf32" : "fp32";
}

Request settle(Request request) {
  if (request.ranks == 0) request.ranks = request.kind == Kind::all_reduce ? 2 : 1;
  settle_device(request, request.ranks);
  if (request.seconds < 0) request.seconds = default_seconds(request.kind);
  if (!request.threads && request.device == "cpu") {
    cpu::share_cores_with(request.ranks);
    request.threads = cpu::threads();
  }
  check_backend(request);
  if (request.kind == Kind::all_reduce) settle_bytes(request);
  if (request.kind == Kind::all_reduce || request.kind == Kind::peak) return request;

  if (request.dataset.empty()) request.dataset = default_dataset(request);
  settle_network(request, vision::dataset_info(request.dataset));
  settle_batch(request, vision::dataset_info(request.dataset));
  if (request.kind == Kind::ops) check_filters(request);
  return request;
}

}  // namespace lockstep::cli::bench
