#include <cmath>
#include <numbers>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/map_dense.cuh"
#include "cuda/memory.h"

// Each function takes x for its value, and a gradient and x for the backward pass.
namespace lockstep::cuda {
namespace {

constexpr auto normal_peak = static_cast<float>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);

struct Erf {
  __device__ float operator()(float x) const { return erff(x); }
  __device__ float operator()(float grad, float x) const {
    constexpr float peak = 2 * std::numbers::inv_sqrtpi_v<float>;
    return grad * (peak * expf(-x * x));
  }
};

struct Gelu {
  __device__ static float below(float x) {
    constexpr float scale = std::numbers::sqrt2_v<float> / 2;
    return (1 + erff(x * scale)) / 2;
  }
  __device__ float operator()(float x) const { return x * below(x); }
  __device__ float operator()(float grad, float x) const {
    return grad * (below(x) + x * normal_peak * expf(-x * x / 2));
  }
};

/// The derivative of x sigmoid(gate).
__device__ float gated_slope(float x, float gate, float gate_slope) {
  const float sigmoid = 1 / (1 + expf(-gate));
  return sigmoid * (1 + x * (1 - sigmoid) * gate_slope);
}

struct Silu {
  __device__ float operator()(float x) const { return x / (1 + expf(-x)); }
  __device__ float operator()(float grad, float x) const { return grad * gated_slope(x, x, 1); }
};

/// (1 + tanh(u)) / 2 is sigmoid(2 u).
struct GeluTanh {
  static constexpr float linear = 4 * normal_peak;
  static constexpr float cubic = 0.044715F * linear;

  __device__ static float gate(float x) { return x * (linear + cubic * x * x); }
  __device__ float operator()(float x) const { return x / (1 + expf(-gate(x))); }
  __device__ float operator()(float grad, float x) const {
    return grad * gated_slope(x, gate(x), linear + 3 * cubic * x * x);
  }
};

template <typename Function, typename... Tensors>
void map_activation(const Stream& stream, Tensor& out, const Tensors&... inputs) {
  with_floating_type(out.dtype(), [&]<typename T>(T) {
    launch_map_dense<Function>(stream, out.numel(), mutable_address_of<T>(out),
                               address_of<T>(inputs)...);
  });
}

template <typename... Tensors>
void activate(const Stream& stream, Tensor& out, internal::Activation function,
              const Tensors&... inputs) {
  switch (function) {
    case internal::Activation::erf: return map_activation<Erf>(stream, out, inputs...);
    case internal::Activation::gelu: return map_activation<Gelu>(stream, out, inputs...);
    case internal::Activation::gelu_tanh: return map_activation<GeluTanh>(stream, out, inputs...);
    case internal::Activation::silu: return map_activation<Silu>(stream, out, inputs...);
  }
}

}  // namespace

void CudaBackend::activation(Tensor& out, internal::Activation function, const Tensor& x) {
  activate(stream_, out, function, aligned(x));
}

void CudaBackend::activation_backward(Tensor& out, internal::Activation function,
                                      const Tensor& grad, const Tensor& x) {
  activate(stream_, out, function, aligned(grad), aligned(x));
}

}  // namespace lockstep::cuda
