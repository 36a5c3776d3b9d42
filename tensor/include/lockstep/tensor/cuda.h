#pragma once

#include <cstddef>
#include <string>
#include <vector>

/// What the machine has for the CUDA backend, and that backend's settings. All of it may be called
/// without a GPU, and in a build without CUDA.
namespace lockstep::cuda {

/// The GPUs that the driver shows. Zero if there is no driver.
int device_count();

/// Why this process cannot compute on GPU `index`, and what would mend that. Empty if it can.
std::string why_unusable(int index = 0);

struct DeviceInfo {
  std::string name;
  std::string uuid;
  int major = 0;  ///< Of the compute capability.
  int minor = 0;
  size_t memory_bytes = 0;

  /// Whether convolutions and matrix products can use bfloat16 and TF32.
  bool has_bfloat16_and_tf32() const { return major >= 8; }
};

DeviceInfo device_info(int index = 0);

/// The driver, the runtime or a library.
struct Component {
  std::string name;
  std::string version{};  ///< Empty if it is missing.
  std::string problem{};  ///< Empty if it is fine.
};

/// "driver", "runtime", "cuBLAS", "cuDNN" and "NCCL", or none in a build without CUDA. It loads the
/// libraries, and looks up each function that the backend calls.
std::vector<Component> components();

// The settings hold for the whole process.

/// Lets float32 convolutions and matrix products round their inputs to 10 bits. Off by default.
bool tf32();
void set_tf32(bool allowed);

/// On by default. Off, cuDNN's engines are chosen by timing them, and process groups made from then
/// on use NCCL's own all-reduce. Both can be faster, and both change the bits from run to run.
bool deterministic();
void set_deterministic(bool required);

}  // namespace lockstep::cuda
