#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <cuda_runtime.h>

// These two need the runtime's header first.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "lockstep/tensor/dtype.h"

/// How the hot kernels reach memory: several neighbours in one access, as floats.
namespace lockstep::cuda {

constexpr size_t access_bytes = 16;

template <typename T>
constexpr int full_width = access_bytes / sizeof(T);

template <int Width>
using Floats = std::array<float, Width>;

template <typename T, int Width>
struct alignas(std::min(sizeof(T) * Width, access_bytes)) Pack {
  std::array<T, Width> elements;
};

template <int Width, typename T>
__device__ Floats<Width> load(const T* address) {
  const Pack<T, Width> pack = *reinterpret_cast<const Pack<T, Width>*>(address);
  Floats<Width> values;
  for (int i = 0; i < Width; ++i) values[i] = static_cast<float>(pack.elements[i]);
  return values;
}

template <typename T, size_t Width>
__device__ void store(T* address, const std::array<float, Width>& values) {
  Pack<T, Width> pack;
  for (size_t i = 0; i < Width; ++i) pack.elements[i] = static_cast<T>(values[i]);
  *reinterpret_cast<Pack<T, Width>*>(address) = pack;
}

/// A pack that is loaded ahead of its use. The compiler would give each 16-bit element of a Pack a
/// register, and wait for the load in order to fill them. It leaves whole words alone.
template <typename T, int Width>
struct alignas(Pack<T, Width>) RawPack {
  using Word = std::conditional_t<sizeof(T) * Width == 2, uint16_t, uint32_t>;

  __device__ static RawPack of(const Floats<Width>& values) {
    Pack<T, Width> pack;
    for (int i = 0; i < Width; ++i) pack.elements[i] = static_cast<T>(values[i]);
    RawPack raw;
    memcpy(raw.words.data(), &pack, sizeof pack);
    return raw;
  }

  __device__ Floats<Width> floats() const {
    const RawPack loaded = *this;  // From global memory, memcpy would load single bytes.
    Pack<T, Width> pack;
    memcpy(static_cast<void*>(&pack), loaded.words.data(), sizeof pack);
    Floats<Width> values;
    for (int i = 0; i < Width; ++i) values[i] = static_cast<float>(pack.elements[i]);
    return values;
  }

  std::array<Word, sizeof(T) * Width / sizeof(Word)> words;
};

template <typename T, int Width>
__device__ RawPack<T, Width> pack_or_zeros(const RawPack<T, Width>* packs, int64_t index) {
  RawPack<T, Width> pack{};
  if (packs != nullptr) pack = packs[index];
  return pack;
}

template <int Width>
using WidthOf = std::integral_constant<int, Width>;

/// Calls `function` with a value of the device's type for a floating-point `dtype`.
template <typename Function>
void with_floating_type(DType dtype, const Function& function) {
  if (dtype == DType::float16) return function(__half{});
  if (dtype == DType::bfloat16) return function(__nv_bfloat16{});
  function(float{});
}

/// The same, and with the width at which lines of `channels` elements can be read.
template <typename Function>
void with_type_and_width(DType dtype, int64_t channels, const Function& function) {
  with_floating_type(dtype, [&]<typename T>(T element) {
    if (channels % full_width<T> == 0) return function(element, WidthOf<full_width<T>>());
    function(element, WidthOf<1>());
  });
}

}  // namespace lockstep::cuda
