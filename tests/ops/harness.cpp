#include "ops/harness.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "lockstep/tensor/cuda.h"

namespace lockstep::testing {
namespace {

int significant_bits(DType dtype) {
  if (dtype == DType::float16) return 11;
  return dtype == DType::bfloat16 ? 8 : 24;
}

/// The most that one rounding changes a number, relative to it.
double rounding_error(DType dtype) {
  return std::ldexp(1.0, -significant_bits(dtype));
}

double round_to(DType dtype, double value) {
  constexpr int smallest_normal_float16 = -14;
  const int exponent = std::max(std::ilogb(value), smallest_normal_float16);
  const double spacing = std::ldexp(2 * rounding_error(dtype), exponent);
  return std::round(value / spacing) * spacing;
}

double magnitude(const Array& array) {
  double largest = 1;
  for (const double value : array.values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

::testing::AssertionResult compare(const Tensor& tensor, const Array& expected, double relative,
                                   double absolute) {
  if (!tensor.defined()) return ::testing::AssertionFailure() << "the tensor is undefined";
  if (tensor.device() != device() || tensor.shape() != to_shape(expected.sizes)) {
    return ::testing::AssertionFailure()
           << "got " << to_string(tensor.shape()) << " on " << to_string(tensor.device())
           << ", expected " << to_string(to_shape(expected.sizes));
  }
  const Array actual = download(tensor);
  for (int64_t i = 0; i < expected.numel(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    const double allowed = relative * std::abs(expected[i]) + absolute;
    if (std::isfinite(expected[i]) && std::abs(actual[i] - expected[i]) <= allowed) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " of " << to_string(tensor.shape()) << " is " << actual[i]
           << ", expected " << expected[i] << " within " << allowed;
  }
  return ::testing::AssertionSuccess();
}

std::string describe(const Tensors& inputs) {
  std::string text = "inputs:";
  for (const Tensor& input : inputs) {
    text += " " + to_string(input.shape()) + " with strides " + to_string(input.strides()) + ";";
  }
  return text;
}

}  // namespace

Shape to_shape(const Sizes& sizes) {
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

Tensor upload(const Array& array, DType dtype) {
  const auto& values = array.values;
  const Shape shape = to_shape(array.sizes);
  const Tensor host = is_floating(dtype)
                          ? Tensor::from(std::vector<float>(values.begin(), values.end()), shape)
                          : Tensor::from(std::vector<int64_t>(values.begin(), values.end()), shape);
  return host.to(dtype).to(device());
}

Array download(const Tensor& tensor) {
  const Sizes sizes(tensor.shape().begin(), tensor.shape().end());
  if (is_floating(tensor.dtype())) {
    const auto values = tensor.to_vector<float>();
    return {sizes, {values.begin(), values.end()}};
  }
  const auto values = tensor.to_vector<int64_t>();
  return {sizes, {values.begin(), values.end()}};
}

::testing::AssertionResult is_close(const Tensor& actual, const Array& expected, double tolerance) {
  if (!is_floating(actual.dtype())) return compare(actual, expected, 0, 0);
  return compare(actual, expected, rounding_error(actual.dtype()), tolerance * magnitude(expected));
}

::testing::AssertionResult is_exactly(const Tensor& actual, const Array& expected, DType dtype) {
  if (actual.dtype() == dtype) return compare(actual, expected, 0, 0);
  return ::testing::AssertionFailure()
         << "got " << to_string(actual.dtype()) << ", expected " << to_string(dtype);
}

Trial::Trial(int seed, DType type)
    : dtype(type),
      engine_(seed),
      trace_(__FILE__, __LINE__, "seed " + std::to_string(seed) + " in " + to_string(type)) {}

// The standard distributions differ between libraries, so these draw from the engine directly.
int64_t Trial::between(int64_t lowest, int64_t highest) {
  return lowest + static_cast<int64_t>(engine_()) % (highest - lowest + 1);
}

int64_t Trial::one_of(const Sizes& choices) {
  return choices[between(0, std::ssize(choices) - 1)];
}

Sizes Trial::permutation(int64_t count) {
  Sizes order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[between(0, i)]);
  return order;
}

Sizes Trial::sizes(int min_ndim) {
  Sizes result(between(min_ndim, 4));
  do {
    for (int64_t& size : result) size = one_of({1, 2, 2, 3, 3, 4, 5, 7, 17, 33});
  } while (reference::product(result) > 72);
  return result;
}

Sizes Trial::narrowed(const Sizes& full) {
  Sizes result(full.begin() + (coin() ? 0 : between(0, std::ssize(full))), full.end());
  for (int64_t& size : result) size = one_of({1, size, size});
  return result;
}

Array Trial::uniform(const Sizes& sizes, double low, double high) {
  Array result = Array::zeros(sizes);
  for (double& value : result.values) {
    value = round_to(dtype, low + (high - low) * std::ldexp(static_cast<double>(engine_()), -32));
  }
  return result;
}

Array Trial::integers(const Sizes& sizes, int64_t lowest, int64_t highest) {
  Array result = Array::zeros(sizes);
  for (double& value : result.values) value = static_cast<double>(between(lowest, highest));
  return result;
}

Array Trial::distinct(const Sizes& sizes) {
  Array result{sizes, {}};
  const int64_t count = reference::product(sizes);
  for (const int64_t rank : permutation(count)) {
    result.values.push_back(static_cast<double>(2 * rank - count) / 64);
  }
  return result;
}

Tensor Trial::place(const Array& array, DType type) {
  Sizes innermost_first = permutation(array.ndim());
  if (between(0, 2) != 0) {
    std::ranges::sort(innermost_first, std::greater());
    const bool channels_last = array.ndim() == 4 && coin();
    if (channels_last) innermost_first = {1, 3, 2, 0};
  }
  const bool gaps = between(0, 2) == 0;
  const int64_t offset = one_of({0, 0, 1, 3});
  Sizes strides(array.ndim());
  int64_t extent = gaps ? between(1, 2) : 1;
  for (const int64_t dim : innermost_first) {
    strides[dim] = extent;
    extent = extent * std::max<int64_t>(array.sizes[dim], 1) + (gaps ? between(0, 2) : 0);
  }

  const double poison = is_floating(type) ? not_a_number : 99;
  Array memory{{offset + extent}, std::vector<double>(offset + extent, poison)};
  for (int64_t i = 0; i < array.numel(); ++i) {
    int64_t address = offset;
    int64_t rest = i;
    for (int dim = array.ndim() - 1; dim >= 0; --dim) {
      address += rest % array.sizes[dim] * strides[dim];
      rest /= array.sizes[dim];
    }
    memory[address] = array[i];
  }
  return upload(memory, type).as_strided(to_shape(array.sizes), to_shape(strides), offset);
}

Tensors Trial::place_all(const Arrays& arrays) {
  Tensors tensors;
  for (const Array& array : arrays) tensors.push_back(place(array));
  return tensors;
}

void Trial::check(const Operation& operation, const Arrays& inputs, const Outcome& expected) {
  const Tensors tensors = place_all(inputs);
  SCOPED_TRACE(describe(tensors));
  with_each_kernel_set([&] {
    if (operation.on_tensors) check_result(operation.on_tensors(tensors), expected.result);
    if (operation.on_variables) {
      check_backward(operation, tensors, expected, std::vector<bool>(inputs.size(), true));
    }
  });
  // Backward takes other paths when only one gradient is wanted.
  if (operation.on_variables && inputs.size() > 1) {
    std::vector<bool> wanted(inputs.size(), false);
    wanted[between(0, std::ssize(inputs) - 1)] = true;
    check_backward(operation, tensors, expected, wanted);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(is_exactly(tensors[i], inputs[i], dtype)) << "input " << i << " was changed";
  }
}

void Trial::check(const Operation& operation, const Arrays& inputs,
                  const reference::Function& function) {
  const Array result = function(inputs);
  check(operation, inputs,
        operation.on_variables ? reference::differentiate(function, inputs, uniform(result.sizes))
                               : Outcome{result});
}

void Trial::check_result(const Tensor& actual, const Array& expected) const {
  EXPECT_EQ(to_string(actual.dtype()), to_string(dtype));
  EXPECT_TRUE(is_close(actual, expected, tolerance)) << "in the result";
}

void Trial::check_backward(const Operation& operation, const Tensors& inputs,
                           const Outcome& expected, const std::vector<bool>& wanted) {
  Variables leaves;
  for (size_t i = 0; i < inputs.size(); ++i) {
    leaves.push_back(wanted[i] ? Variable::parameter(inputs[i]) : Variable(inputs[i]));
  }
  const Variable result = operation.on_variables(leaves);
  check_result(result.value(), expected.result);
  const Tensor upstream = place(expected.upstream);
  result.backward({.gradient = upstream});
  EXPECT_TRUE(is_exactly(upstream, expected.upstream, dtype)) << "the gradient was written to";

  // A gradient is made of several operations, and each of them rounds.
  const double allowed = tolerance + 4 * rounding_error(dtype);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!wanted[i]) continue;
    EXPECT_EQ(to_string(leaves[i].grad().dtype()), to_string(dtype));
    EXPECT_TRUE(is_close(leaves[i].grad(), expected.gradients[i], allowed))
        << "in the gradient of input " << i;
  }
}

void for_each_trial(int count, const std::function<void(Trial&)>& body) {
  // A GPU before Ampere refuses convolutions and products in bfloat16.
  const bool has_bfloat16 =
      device() == Device::cpu() || cuda::device_info(device().index).has_bfloat16_and_tf32();
  const std::array types{DType::float32, DType::float16, DType::float32,
                         has_bfloat16 ? DType::bfloat16 : DType::float16};
  for (int seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    Trial trial(seed, types[seed % types.size()]);
    body(trial);
  }
}

}  // namespace lockstep::testing
