#pragma once

#include <array>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "lockstep/autograd/variable.h"

#include "ops/device.h"
#include "ops/reference.h"

/// Makes inputs, moves them to the device, and compares what comes back with the reference.
namespace lockstep::testing {

using reference::Array;
using reference::Arrays;
using reference::Outcome;
using reference::Sizes;
using Tensors = std::vector<Tensor>;
using Variables = std::vector<Variable>;

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline constexpr std::array floating_types{DType::float32, DType::float16, DType::bfloat16};
inline constexpr std::array integer_types{DType::int64, DType::int32, DType::uint8};

Shape to_shape(const Sizes& sizes);
/// A row-major tensor on the device.
Tensor upload(const Array& array, DType dtype = DType::float32);
Array download(const Tensor& tensor);

/// Each element may be off by one rounding to its type, plus `tolerance` times the largest
/// expected magnitude (at least 1). Integers, infinities and NaNs must be the same.
::testing::AssertionResult is_close(const Tensor& actual, const Array& expected,
                                    double tolerance = 1e-6);
::testing::AssertionResult is_exactly(const Tensor& actual, const Array& expected, DType dtype);

/// An operation of the engine. Either form may be missing.
struct Operation {
  std::function<Tensor(const Tensors&)> on_tensors{};
  std::function<Variable(const Variables&)> on_variables{};
};

template <typename Generic>
Operation both_forms(const Generic& function) {
  return {function, function};
}

/// One random case. It depends on its seed alone, and a failure names the seed.
class Trial {
 public:
  explicit Trial(int seed, DType type = DType::float32);

  /// Of the inputs, and of the result.
  DType dtype;
  /// For is_close(): what float32 arithmetic may lose.
  double tolerance = 2e-6;

  int64_t between(int64_t lowest, int64_t highest);
  int64_t one_of(const Sizes& choices);
  bool coin() { return between(0, 1) == 1; }
  /// One of `ndim` dimensions.
  int dim(int ndim) { return static_cast<int>(between(0, ndim - 1)); }
  /// 0, ..., count - 1, shuffled.
  Sizes permutation(int64_t count);

  /// Odd and tiny sizes, with few enough elements for central differences.
  Sizes sizes(int min_ndim = 0);
  /// Sizes that broadcast to `full`.
  Sizes narrowed(const Sizes& full);

  // Values that `dtype` holds exactly.
  Array uniform(const Sizes& sizes, double low = -1, double high = 1);
  Array integers(const Sizes& sizes, int64_t lowest, int64_t highest);
  /// No two values are equal, for up to 256 of them.
  Array distinct(const Sizes& sizes);

  /// On the device, in a random order in memory: row-major, channels-last or any other, and
  /// perhaps with gaps. The gaps hold values that spoil any result that reads them.
  Tensor place(const Array& array, DType type);
  Tensor place(const Array& array) { return place(array, dtype); }

  /// Checks the result and the gradients, with each set of kernels.
  void check(const Operation& operation, const Arrays& inputs, const Outcome& expected);
  void check(const Operation& operation, const Arrays& inputs, const reference::Function& function);

 private:
  Tensors place_all(const Arrays& arrays);
  void check_result(const Tensor& actual, const Array& expected) const;
  void check_backward(const Operation& operation, const Tensors& inputs, const Outcome& expected,
                      const std::vector<bool>& wanted);

  std::mt19937 engine_;
  ::testing::ScopedTrace trace_;
};

/// Runs `count` trials, half in float32 and the others in the 16-bit types, until one fails.
void for_each_trial(int count, const std::function<void(Trial&)>& body);

}  // namespace lockstep::testing
