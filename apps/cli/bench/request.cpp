#include "bench/request.h"

#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"

#include "bench/layers.h"
#include "bench/made_up_data.h"
#include "bench/ops.h"
#include "loop/device.h"
#include "vision/flags.h"

namespace lockstep::cli::bench {
namespace {

using internal::reject;

std::string default_dataset(const Request& request) {
  if (request.arch == "lenet") return "mnist";
  return request.arch == "alexnet" || request.image_size > 0 ? "imagenet" : "cifar10";
}

void settle_network(Request& request) {
  if (request.dataset.empty()) request.dataset = default_dataset(request);
  if (request.arch.empty()) request.arch = request.dataset == "mnist" ? "lenet" : "resnet18";
  const bool is_imagenet = request.dataset == "imagenet";
  if (is_imagenet ? request.arch == "lenet" || request.arch == "resnet20"
                  : request.arch == "alexnet") {
    reject("--arch {} does not take the pictures of --dataset {}", request.arch, request.dataset);
  }
  if (request.image_size == 0) {
    request.image_size = is_imagenet ? 224 : data_shape_of(request).side;
  } else if (is_imagenet) {
    vision::image_size_in_epoch(std::to_string(request.image_size), request.arch, 0);
  } else {
    reject("--image-size needs --dataset imagenet: the pictures of {} have one size",
           request.dataset);
  }
}

void settle_batch(Request& request) {
  if (request.global_batch_size % request.ranks != 0) {
    reject("--global-batch-size {} does not divide evenly among {} ranks",
           request.global_batch_size, request.ranks);
  }
  if (request.global_batch_size > 0) request.batch_size = request.global_batch_size / request.ranks;
  if (request.batch_size == 0) request.batch_size = request.dataset == "imagenet" ? 32 : 128;
  request.global_batch_size = request.batch_size * request.ranks;
  if (const int64_t samples = data_shape_of(request).training_samples;
      request.global_batch_size > samples) {
    reject("a batch of {} in all is more than the {} samples of {}", request.global_batch_size,
           samples, request.dataset);
  }
  if (request.workers < 0) request.workers = request.dataset == "imagenet" ? 4 : 1;
}

void check_batch_norms(const Request& request) {
  const auto is_too_small = [&](const Layer& layer) {
    return layer.type == Layer::Type::batch_norm && layer.side == 1;
  };
  if (request.batch_size == 1 && std::ranges::any_of(layers_of(request), is_too_small)) {
    reject("a batch of 1 at {} px leaves batch norm a single value for each channel",
           request.image_size);
  }
}

void settle_bytes(Request& request) {
  if (request.bytes.empty()) request.bytes = {4, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20};
  std::ranges::sort(request.bytes);
  const auto repeats = std::ranges::unique(request.bytes);
  request.bytes.erase(repeats.begin(), repeats.end());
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

std::string settle_device(const Request& request) {
  const std::string why_cpu = request.device == "cpu" ? "" : cuda::why_unusable();
  if (request.device == "cuda" && !why_cpu.empty()) reject("--device cuda: {}", why_cpu);
  const bool on_gpu = request.device != "cpu" && why_cpu.empty();
  train::check_precision(config_of(request),
                         {.device = on_gpu ? Device::cuda() : Device::cpu(), .reason = why_cpu});
  if (on_gpu && request.threads > 0) reject("--threads has no use on a GPU; add --device cpu");
  if (!on_gpu && request.no_deterministic)
    reject("--no-deterministic has no use on the CPU, which has nothing faster to allow");
  return on_gpu ? "cuda" : "cpu";
}

Request settle(Request request) {
  request.device = settle_device(request);
  if (request.ranks == 0) request.ranks = request.kind == Kind::all_reduce ? 2 : 1;
  if (request.seconds < 0) request.seconds = default_seconds(request.kind);
  if (request.threads == 0 && request.device == "cpu") {
    cpu::share_cores_with(request.ranks);
    request.threads = cpu::threads();
  }
  check_backend(request);
  if (request.kind == Kind::all_reduce) settle_bytes(request);
  if (request.kind == Kind::all_reduce || request.kind == Kind::peak) return request;

  settle_network(request);
  settle_batch(request);
  if (request.kind != Kind::loader) check_batch_norms(request);
  if (request.kind == Kind::ops) check_filters(request);
  return request;
}

train::Options config_of(const Request& request) {
  return {.optimizer = request.optimizer,
          // Small, because weights that diverge on noise would not take the usual time.
          .lr = 1e-3,
          .weight_decay = request.dataset == "mnist" ? 0 : 1e-4,
          .dist_backend = request.dist_backend,
          .sync = request.sync,
          .bucket_mb = request.bucket_mb,
          .device = request.device,
          .precision = request.precision,
          .no_deterministic = request.no_deterministic};
}

}  // namespace lockstep::cli::bench
