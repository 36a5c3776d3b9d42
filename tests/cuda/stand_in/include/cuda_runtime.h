#pragma once

// Takes the place of NVIDIA's cuda_runtime.h, so that a host compiler can build .cu files.

#include <cstddef>
#include <initializer_list>
#include <type_traits>

// Defines __forceinline__, and __global__, __device__, __host__ and __grid_constant__ as nothing.
#include <cuda_runtime_api.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): NVIDIA's names.

// One block runs at a time in the whole process, so it can have the only copy.
#undef __shared__
#define __shared__ static
#define __launch_bounds__(...)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

/// `line` tells one barrier from another.
void __syncthreads(int line = __builtin_LINE());
float __shfl_xor_sync(unsigned mask, float value, int lane_mask);

// Threads take turns, so every write is seen at once and every update is atomic.
inline void __threadfence() {}
inline unsigned atomicInc(unsigned* address, unsigned limit) {
  const unsigned old = *address;
  *address = old >= limit ? 0 : old + 1;
  return old;
}

namespace lockstep::stand_in {

/// A kernel with its arguments, as bytes that may be copied.
struct KernelCall {
  const char* signature;
  const void* kernel;
  const void* closure;
  size_t closure_bytes;
  void (*run_thread)(const void* closure);
};

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, const KernelCall& call,
                          std::initializer_list<const void*> pointer_arguments);

template <typename T>
const void* pointer_or_null(const T& argument) {
  if constexpr (std::is_convertible_v<T, const void*>) {
    return argument;
  } else {
    return nullptr;
  }
}

template <typename... Params>
constexpr size_t parameter_bytes() {
  size_t end = 0;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): an argument may be a pointer.
  ((end = (end + alignof(Params) - 1) / alignof(Params) * alignof(Params) + sizeof(Params)), ...);
  return end;
}

}  // namespace lockstep::stand_in

template <typename... Params, typename... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params...),
                               Args&&... arguments) {
  namespace stand_in = lockstep::stand_in;
  static_assert((std::is_trivially_copyable_v<Params> && ...), "a launch copies plain bytes");
  static_assert(stand_in::parameter_bytes<Params...>() <= 32764, "too many bytes of parameters");

  const char* signature = __PRETTY_FUNCTION__;
  const auto launch = [&](Params... converted) {
    const auto thread = [kernel, converted...] { kernel(converted...); };
    using Thread = decltype(thread);
    const auto run_thread = [](const void* closure) { (*static_cast<Thread*>(closure))(); };
    return stand_in::launch_kernel(
        *config,
        {signature, reinterpret_cast<const void*>(kernel), &thread, sizeof thread, run_thread},
        {stand_in::pointer_or_null(converted)...});
  };
  return launch(static_cast<Args&&>(arguments)...);
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
