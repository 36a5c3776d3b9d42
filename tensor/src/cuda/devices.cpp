#include <array>
#include <cstdlib>
#include <cstring>

#include <fmt/ranges.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/cuda/nccl.h"
#include "lockstep/internal/cuda/runtime.h"
#include "lockstep/tensor/cuda.h"

#include "cuda/cublas.h"
#include "cuda/cudnn.h"

namespace lockstep::cuda {
namespace {

constexpr int oldest_capability = 75;

std::string cuda_version(int number) {
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

std::string dotted(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

Component driver() {
  int version = 0;
  cudaDriverGetVersion(&version);
  if (version == 0) return {.name = "driver", .problem = "no NVIDIA driver is installed"};
  Component found{"driver", "for CUDA " + cuda_version(version)};
  if (version / 1000 < CUDART_VERSION / 1000) {
    found.problem = fmt::format(
        "the NVIDIA driver is for CUDA {}, but this build needs {}; update the driver, "
        "or build Lockstep with an older toolkit",
        cuda_version(version), CUDART_VERSION / 1000);
  }
  return found;
}

template <typename ReadVersion>
Component library(const char* name, const ReadVersion& read_version) {
  try {
    return {name, read_version()};
  } catch (const Error& error) {
    return {.name = name, .problem = error.what()};
  }
}

Component cublas_library() {
  return library("cuBLAS", [] {
    const auto part = [](libraryPropertyType which) {
      int number = 0;
      cublas().get_property(which, &number);
      return number;
    };
    return fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION), part(PATCH_LEVEL));
  });
}

Component cudnn_library() {
  return library("cuDNN", [] { return dotted(cudnn().get_version()); });
}

Component nccl_library() {
  return library("NCCL", [] {
    int number = 0;
    nccl().get_version(&number);
    return dotted(number);
  });
}

/// Empty if the driver shows the GPU.
std::string why_absent(int index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && 0 <= index && index < count) return {};
  if (status == cudaSuccess && count > 0) {
    return fmt::format("there is no GPU {}: this process sees {}, numbered from 0", index, count);
  }
  cudaGetLastError();
  if (const Component found = driver(); !found.problem.empty()) return found.problem;
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    return fmt::format("the NVIDIA driver does not work: {}; see what nvidia-smi says",
                       cudaGetErrorString(status));
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible == nullptr
             ? "the NVIDIA driver finds no GPU"
             : fmt::format("the NVIDIA driver finds no GPU, with CUDA_VISIBLE_DEVICES=\"{}\"",
                           visible);
}

}  // namespace

int device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

DeviceInfo device_info(int index) {
  if (const std::string cause = why_absent(index); !cause.empty()) {
    internal::reject("cannot use {}: {}", Device::cuda(index), cause);
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
  std::array<uint8_t, sizeof(properties.uuid)> uuid{};
  std::memcpy(uuid.data(), &properties.uuid, uuid.size());
  return {.name = properties.name,
          .uuid = fmt::format("{:02x}", fmt::join(uuid, "")),
          .major = properties.major,
          .minor = properties.minor,
          .memory_bytes = properties.totalGlobalMem};
}

std::string why_unusable(int index) {
  if (std::string cause = why_absent(index); !cause.empty()) return cause;
  if (const DeviceInfo gpu = device_info(index); gpu.major * 10 + gpu.minor < oldest_capability) {
    return fmt::format("the {} has compute capability {}.{}, and Lockstep needs 7.5 or more",
                       gpu.name, gpu.major, gpu.minor);
  }
  const std::string cause = cublas_library().problem;
  return cause.empty() ? cudnn_library().problem : cause;
}

std::vector<Component> components() {
  return {driver(),
          {"runtime", cuda_version(CUDART_VERSION)},
          cublas_library(),
          cudnn_library(),
          nccl_library()};
}

}  // namespace lockstep::cuda
