#include "axes.h"
#include "cuda/cuda_backend.h"
#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/dense.h"
#include "cuda/kernels/launch.cuh"

// Operations on each element, for any strides and types. dense.cu has the fast forms.
namespace lockstep::cuda {
namespace {

using internal::Axes;

/// One element of one operand.
struct Place {
  template <typename Value>
  __device__ Value read() const {
    return array.read<Value>(index);
  }
  template <typename Value>
  __device__ void write(Value value) const {
    array.write(index, value);
  }

  AnyArray array;
  int64_t index = 0;
};

/// The result's place, and then the inputs'.
using Places = std::array<Place, Axes::max_operands>;

template <typename Function>
__global__ void map_strided(const __grid_constant__ Axes axes, Places places, int64_t count,
                            Function function) {
  int64_t rest = thread_number();
  if (rest >= count) return;
  for (int number = 0; number < axes.count; ++number) {
    const Axes::Axis& axis = axes.innermost_first[number];
    const int64_t outer = number + 1 == axes.count ? 0 : rest / axis.size;
    for (int i = 0; i < Axes::max_operands; ++i)
      places[i].index += (rest - outer * axis.size) * axis.steps[i];
    rest = outer;
  }
  function(places);
}

template <typename Function>
void map(const Stream& stream, Tensor& out, std::initializer_list<Tensor> inputs,
         Function function) {
  Places places{{{AnyArray::to_write(out)}}};
  for (int i = 1; const Tensor& input : inputs) places[i++].array = input;
  launch(stream, line_of(out.numel()), map_strided<Function>, internal::merge_axes(out, inputs),
         places, out.numel(), function);
}

__device__ void convert(const Place& to, const Place& from) {
  if (is_floating(from.array.dtype)) return to.write(from.read<float>());
  to.write(from.read<int64_t>());
}

struct Copy {
  __device__ void operator()(const Places& places) const { convert(places[0], places[1]); }
};

struct Where {
  __device__ void operator()(const Places& places) const {
    if (places[1].read<int64_t>() != 0) return convert(places[0], places[2]);
    convert(places[0], places[3]);
  }
};

template <typename Value>
struct Fill {
  __device__ void operator()(const Places& places) const { places[0].write(value); }

  Value value;
};

template <typename Value>
struct Unary {
  __device__ void operator()(const Places& places) const {
    const Place& out = places[0];
    const auto x = places[1].read<Value>();
    const auto real = static_cast<float>(x);
    const auto negated = static_cast<Value>(-static_cast<Wrapping<Value>>(x));
    switch (op) {
      case UnaryOp::negate: return out.write(negated);
      case UnaryOp::abs: return out.write(x == 0 ? Value{0} : larger(x, negated));
      case UnaryOp::sign: return out.write(int64_t{x > 0} - int64_t{x < 0});
      case UnaryOp::relu: return out.write(x < 0 ? Value{0} : x);
      case UnaryOp::exp: return out.write(expf(real));
      case UnaryOp::log: return out.write(logf(real));
      case UnaryOp::sqrt: return out.write(sqrtf(real));
      case UnaryOp::tanh: return out.write(tanhf(real));
      case UnaryOp::sigmoid: return out.write(1 / (1 + expf(-real)));
    }
  }

  UnaryOp op;
};

template <typename Value>
struct Binary {
  __device__ void operator()(const Places& places) const {
    const Place& out = places[0];
    const auto a = places[1].read<Value>();
    const auto b = places[2].read<Value>();
    const auto wrapping = static_cast<Wrapping<Value>>(a);
    const auto real = static_cast<float>(a);
    switch (op) {
      case BinaryOp::add: return out.write(static_cast<Value>(wrapping + b));
      case BinaryOp::subtract: return out.write(static_cast<Value>(wrapping - b));
      case BinaryOp::multiply: return out.write(static_cast<Value>(wrapping * b));
      case BinaryOp::divide: return out.write(real / static_cast<float>(b));
      case BinaryOp::power: return out.write(powf(real, static_cast<float>(b)));
      case BinaryOp::maximum: return out.write(larger(a, b));
      case BinaryOp::minimum: return out.write(smaller(a, b));
      case BinaryOp::relu_backward: return out.write(b <= 0 ? Value{0} : a);
      case BinaryOp::equal: return out.write(int64_t{a == b});
      case BinaryOp::not_equal: return out.write(int64_t{a != b});
      case BinaryOp::less: return out.write(int64_t{a < b});
      case BinaryOp::less_equal: return out.write(int64_t{a <= b});
    }
  }

  BinaryOp op;
};

}  // namespace

void CudaBackend::copy(Tensor& out, const Tensor& source) {
  if (out.device() != source.device()) return copy_between_devices(out, source);
  // Around a replay, which should launch no kernel. In a graph, a kernel is the cheaper node.
  if (internal::Capture::current() == nullptr && out.dtype() == source.dtype() && out.is_dense() &&
      internal::same_layout(out, source) && !out.shares_storage_with(source)) {
    return stream_.copy(mutable_address_of(out), address_of(source), out.nbytes(),
                        cudaMemcpyDeviceToDevice);
  }
  if (!try_dense_copy(stream_, out, source)) map(stream_, out, {source}, Copy());
}

void CudaBackend::fill(Tensor& out, Scalar value) {
  if (is_floating(out.dtype()))
    return map(stream_, out, {}, Fill<float>{static_cast<float>(value.real())});
  const bool truncates = value.is_floating() && std::abs(value.real()) < 0x1p63;
  map(stream_, out, {},
      Fill<int64_t>{truncates ? static_cast<int64_t>(value.real()) : value.integer()});
}

void CudaBackend::unary(Tensor& out, UnaryOp op, const Tensor& x) {
  if (try_dense_unary(stream_, out, op, x)) return;
  if (is_floating(x.dtype())) return map(stream_, out, {x}, Unary<float>{op});
  map(stream_, out, {x}, Unary<int64_t>{op});
}

void CudaBackend::binary(Tensor& out, BinaryOp op, const Tensor& a, const Tensor& b) {
  if (try_dense_binary(stream_, out, op, a, b)) return;
  if (is_floating(a.dtype()) || is_floating(b.dtype()))
    return map(stream_, out, {a, b}, Binary<float>{op});
  map(stream_, out, {a, b}, Binary<int64_t>{op});
}

void CudaBackend::where(Tensor& out, const Tensor& condition, const Tensor& a, const Tensor& b) {
  map(stream_, out, {condition, a, b}, Where());
}

}  // namespace lockstep::cuda
