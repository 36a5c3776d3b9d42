#include <cmath>
#include <numbers>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/launch.cuh"
#include "philox.h"

namespace lockstep::cuda {
namespace {

/// A thread makes four numbers from one block of bits: the CPU's, but for the rounding of log,
/// sine and cosine.
__global__ void draw(float* out, int64_t count, Distribution distribution, uint64_t key,
                     const uint64_t* stored_key) {
  if (stored_key != nullptr) key = *stored_key;
  const int64_t first = 4 * thread_number();
  const auto words = internal::philox(key, thread_number(), internal::RandomPurpose::element);
  for (int i = 0; i < 4; i += 2) {
    float even = static_cast<float>(words[i] >> 8) * 0x1p-24F;
    float odd = static_cast<float>(words[i + 1] >> 8) * 0x1p-24F;
    if (distribution == Distribution::normal) {
      const float radius = sqrtf(-2 * logf(1 - even));
      const float angle = 2 * std::numbers::pi_v<float> * odd;
      even = radius * cosf(angle);
      odd = radius * sinf(angle);
    }
    if (first + i < count) out[first + i] = even;
    if (first + i + 1 < count) out[first + i + 1] = odd;
  }
}

}  // namespace

void CudaBackend::random(Tensor& out, Distribution distribution, const internal::RandomKey& key) {
  launch(stream_, line_of(divide_up(out.numel(), 4)), draw, mutable_address_of<float>(out),
         out.numel(), distribution, key.value, address_of<uint64_t>(key.on_gpu));
}

}  // namespace lockstep::cuda
