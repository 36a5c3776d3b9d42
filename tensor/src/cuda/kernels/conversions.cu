#include "cuda/cuda_backend.h"
#include "cuda/kernels/tensor_table.cuh"
#include "cuda/memory.h"

namespace lockstep::cuda {
namespace {

/// The types are known only at run time, and all threads of a block take the same branch.
struct ConversionEntry {
  std::byte* target;
  const std::byte* source;
  int64_t count;
  DType target_type;
  DType source_type;
  bool adds;
  bool is_aligned;
};

template <int Width>
__device__ Floats<Width> load_any(const std::byte* array, DType dtype, int64_t at) {
  if (dtype == DType::float32) return load<Width>(reinterpret_cast<const float*>(array) + at);
  if (dtype == DType::float16) return load<Width>(reinterpret_cast<const __half*>(array) + at);
  return load<Width>(reinterpret_cast<const __nv_bfloat16*>(array) + at);
}

template <int Width>
__device__ void store_any(std::byte* array, DType dtype, int64_t at, const Floats<Width>& values) {
  if (dtype == DType::float32) return store(reinterpret_cast<float*>(array) + at, values);
  if (dtype == DType::float16) return store(reinterpret_cast<__half*>(array) + at, values);
  store(reinterpret_cast<__nv_bfloat16*>(array) + at, values);
}

__global__ void convert_all(const __grid_constant__ TensorTable<ConversionEntry> table) {
  table.for_each_pack([]<int Width>(const ConversionEntry& entry, int64_t at, WidthOf<Width>) {
    Floats<Width> values = load_any<Width>(entry.source, entry.source_type, at);
    if (entry.adds) {
      const Floats<Width> old = load_any<Width>(entry.target, entry.target_type, at);
      for (int i = 0; i < Width; ++i) values[i] += old[i];
    }
    store_any<Width>(entry.target, entry.target_type, at, values);
  });
}

}  // namespace

void CudaBackend::convert_each(std::span<Conversion> conversions) {
  std::vector<ConversionEntry> entries;
  entries.reserve(conversions.size());
  for (auto& [target, source, adds] : conversions) {
    entries.push_back({mutable_address_of(target), address_of(source), target.numel(),
                       target.dtype(), source.dtype(), adds,
                       is_aligned(target) && is_aligned(source)});
  }
  launch_over(stream_, entries, convert_all);
}

}  // namespace lockstep::cuda
