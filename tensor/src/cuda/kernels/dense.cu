#include "cuda/kernels/dense.h"
#include "cuda/kernels/map_dense.cuh"
#include "cuda/memory.h"

namespace lockstep::cuda {
namespace {

struct Identity {
  __device__ float operator()(float x) const { return x; }
};

struct Relu {
  __device__ float operator()(float x) const { return x < 0 ? 0 : x; }
};

struct ReluBackward {
  __device__ float operator()(float grad, float output) const { return output <= 0 ? 0 : grad; }
};

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

bool matches(const Tensor& out, const Tensor& input) {
  return is_floating(out.dtype()) && is_floating(input.dtype()) && is_aligned(out) &&
         is_aligned(input) && internal::same_layout(out, input) && out.is_dense();
}

template <typename Function, typename... Tensors>
bool try_in_one_type(const Stream& stream, Tensor& out, const Tensors&... inputs) {
  if (!((inputs.dtype() == out.dtype() && matches(out, inputs)) && ...)) return false;
  with_floating_type(out.dtype(), [&]<typename T>(T) {
    launch_map_dense<Function>(stream, out.numel(), mutable_address_of<T>(out),
                               address_of<T>(inputs)...);
  });
  return true;
}

}  // namespace

bool try_dense_copy(const Stream& stream, Tensor& out, const Tensor& source) {
  if (!matches(out, source)) return false;
  with_floating_type(out.dtype(), [&]<typename To>(To) {
    with_floating_type(source.dtype(), [&]<typename From>(From) {
      launch_map_dense<Identity>(stream, out.numel(), mutable_address_of<To>(out),
                                 address_of<From>(source));
    });
  });
  return true;
}

bool try_dense_unary(const Stream& stream, Tensor& out, UnaryOp op, const Tensor& x) {
  return op == UnaryOp::relu && try_in_one_type<Relu>(stream, out, x);
}

bool try_dense_binary(const Stream& stream, Tensor& out, BinaryOp op, const Tensor& a,
                      const Tensor& b) {
  if (op == BinaryOp::add) return try_in_one_type<Add>(stream, out, a, b);
  return op == BinaryOp::relu_backward && try_in_one_type<ReluBackward>(stream, out, a, b);
}

}  // namespace lockstep::cuda
