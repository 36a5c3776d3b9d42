#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include "lockstep/autograd/activations.h"
#include "lockstep/autograd/attention.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/autograd/normalization.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

using Function = std::function<Variable(const Variables&)>;

std::string bytes_of(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_vector();
  std::string bytes(values.size() * sizeof(float), '\0');
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

/// The bytes of the result, then of each gradient.
std::vector<std::string> run(const Function& function, const Tensors& inputs, int threads) {
  cpu::set_threads(threads);
  Variables leaves;
  for (const Tensor& input : inputs) leaves.push_back(Variable::parameter(input));
  const Variable result = function(leaves);
  Rng rng(1);
  result.backward({.gradient = rand(result.shape(), rng)});
  std::vector<std::string> outputs{bytes_of(result.value())};
  for (const Variable& leaf : leaves) outputs.push_back(bytes_of(leaf.grad()));
  return outputs;
}

Tensors noise_of(const std::vector<Shape>& shapes) {
  Rng rng(0);
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(rand(shape, rng) - 0.5);
  return inputs;
}

/// With any instruction set and any number of threads.
void expect_the_same_bits(const std::vector<Shape>& shapes, const Function& function) {
  SCOPED_TRACE("first input " + to_string(shapes[0]));
  const Tensors inputs = noise_of(shapes);
  const int original = cpu::threads();
  const auto alone = run(function, inputs, 1);
  with_each_kernel_set([&] {
    // The portable kernels are slow, and threads mean no more to them than to the others.
    const bool is_portable = cpu::instruction_set() == "portable";
    for (const int threads : is_portable ? std::vector{3} : std::vector{2, 3}) {
      const auto split = run(function, inputs, threads);
      for (size_t i = 0; i < alone.size(); ++i) {
        EXPECT_TRUE(split[i] == alone[i]) << "output " << i << " on " << threads << " threads";
      }
    }
  });
  cpu::set_threads(original);
}

Function convolution(const Conv2dOptions& options) {
  return [options](const Variables& x) { return conv2d(x[0], x[1], x[2], options); };
}

TEST(SameBits, OfElementwiseOperations) {
  expect_the_same_bits({{301, 503}, {503}, {301, 1}}, [](const Variables& x) {
    return tanh(x[0] * x[1]) + exp(x[0]) / (1 + sigmoid(x[2]));
  });
}

TEST(SameBits, OfActivations) {
  expect_the_same_bits({{131, 257}}, [](const Variables& x) {
    const Variable wide = x[0] * 20;
    return cat({erf(wide), gelu(wide), gelu(wide, GeluApproximation::tanh), silu(wide * 10)});
  });
}

TEST(SameBits, OfLayerNorm) {
  for (const int64_t width : {3, 29, 192}) {
    expect_the_same_bits({{401, width}, {width}, {width}},
                         [&](const Variables& x) { return layer_norm(x[0], {width}, x[1], x[2]); });
  }
}

TEST(SameBits, OfReductions) {
  for (const Dims& dims : {Dims{}, {0}, {2}, {0, 1}, {1, 2}, {0, 2}}) {
    expect_the_same_bits({{7, 101, 263}}, [&](const Variables& x) { return mean(x[0], dims); });
  }
  expect_the_same_bits({{301, 503}},
                       [](const Variables& x) { return softmax(x[0], 0) + log_softmax(x[0], 1); });
}

TEST(SameBits, OfMatrixProducts) {
  const auto product = [](const Variables& x) { return matmul(x[0], x[1]); };
  expect_the_same_bits({{131, 257}, {257, 193}}, product);
  expect_the_same_bits({{5, 20'011}, {20'011, 7}}, product);
  expect_the_same_bits({{701}, {701, 301}}, product);
  expect_the_same_bits({{801, 19}, {19, 70}}, product);
  expect_the_same_bits({{5, 67, 70}, {70, 33}}, product);
  expect_the_same_bits({{128, 400}, {120, 400}, {120}},
                       [](const Variables& x) { return linear(x[0], x[1], x[2]); });
}

TEST(SameBits, OfAttention) {
  for (const bool is_causal : {false, true}) {
    expect_the_same_bits({{3, 99, 5}, {3, 259, 5}, {3, 259, 3}}, [&](const Variables& x) {
      return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = is_causal});
    });
  }
}

TEST(SameBits, OfWinogradConvolutions) {
  expect_the_same_bits({{13, 24, 17, 18}, {70, 24, 3, 3}, {70}}, convolution({.padding = 1}));
  expect_the_same_bits({{5, 130, 4, 4}, {192, 130, 3, 3}, {192}}, convolution({.padding = 1}));
}

TEST(SameBits, OfWinogradWithManyChannelsOrStrideTwo) {
  expect_the_same_bits({{33, 200, 5, 5}, {200, 200, 3, 3}, {200}}, convolution({.padding = 1}));
  expect_the_same_bits({{37, 64, 16, 16}, {70, 64, 3, 3}, {70}},
                       convolution({.stride = 2, .padding = 1}));
}

TEST(SameBits, OfOtherConvolutions) {
  expect_the_same_bits({{37, 6, 14, 14}, {16, 6, 5, 5}, {16}}, convolution({}));
  expect_the_same_bits({{1, 3, 97, 95}, {32, 3, 7, 7}, {32}}, convolution({.stride = 2}));
  expect_the_same_bits({{37, 64, 8, 8}, {128, 64, 1, 1}, {128}}, convolution({.stride = 2}));
  expect_the_same_bits({{9, 300, 11, 11}, {270, 300, 1, 1}, {270}}, convolution({}));
  expect_the_same_bits({{7, 23, 9, 12}, {70, 23, 4, 4}, {70}}, convolution({.padding = 2}));
  expect_the_same_bits({{7, 23, 9, 12}, {9, 23, 3, 3}, {9}},
                       convolution({.stride = 2, .dilation = 3}));
  expect_the_same_bits({{37, 1, 28, 28}, {6, 1, 5, 5}, {6}}, convolution({.padding = 2}));
}

TEST(SameBits, OfConvolutionsBeforeMaxPooling) {
  const auto pooled = [](const Variables& x) {
    return relu(max_pool2d(conv2d(x[0], x[1], x[2], {.padding = 2})));
  };
  expect_the_same_bits({{37, 1, 28, 28}, {6, 1, 5, 5}, {6}}, pooled);
  expect_the_same_bits({{13, 7, 11, 11}, {35, 7, 5, 5}, {35}}, pooled);
}

/// Each has several tasks, and sums that are long enough to be cut.
TEST(SameBits, OfGroupedConvolutions) {
  expect_the_same_bits({{37, 35, 20, 20}, {35, 1, 3, 3}, {35}},
                       convolution({.padding = 1, .groups = 35}));
  expect_the_same_bits({{2, 19, 97, 95}, {38, 1, 5, 5}, {38}},
                       convolution({.stride = 2, .groups = 19}));
  expect_the_same_bits({{37, 8, 20, 20}, {8, 2, 3, 3}, {8}}, convolution({.groups = 4}));
  expect_the_same_bits({{5, 32, 15, 15}, {32, 4, 13, 13}, {32}},
                       convolution({.padding = 6, .groups = 8}));
  expect_the_same_bits({{5, 32, 15, 15}, {32, 8, 9, 9}, {32}},
                       convolution({.padding = 4, .groups = 4}));
  expect_the_same_bits({{9, 140, 13, 13}, {150, 70, 3, 3}, {150}},
                       convolution({.padding = 1, .groups = 2}));
  expect_the_same_bits({{9, 900, 14, 14}, {120, 300, 1, 1}, {120}}, convolution({.groups = 3}));
}

TEST(SameBits, OfPooling) {
  expect_the_same_bits({{13, 35, 17, 17}}, [](const Variables& x) {
    const Pool2dOptions overlapping{.kernel = 3, .stride = 2, .padding = 1};
    return max_pool2d(x[0], overlapping) + avg_pool2d(x[0], overlapping) +
           adaptive_avg_pool2d(x[0], 9);
  });
}

TEST(SameBits, OfBatchNorm) {
  for (const Shape& shape : {Shape{37, 35, 11, 11}, {4001, 35}, {65'537, 32}}) {
    expect_the_same_bits({shape, {shape[1]}, {shape[1]}, shape}, [](const Variables& x) {
      return batch_norm(x[0], x[1], x[2], {}, {.residual = x[3], .relu = true});
    });
  }
}

TEST(SumOrder, AProductAddsChainsOfFusedMultiplyAdds) {
  constexpr int64_t rows = 7;
  constexpr int64_t columns = 19;
  constexpr int64_t depth = 600;
  constexpr int64_t chain = 200;  // The fewest even pieces of at most 256.
  const Tensors x = noise_of({{rows, depth}, {columns, depth}, {columns}});
  const std::vector<float> a = x[0].to_vector();
  const std::vector<float> b = x[1].to_vector();
  const std::vector<float> bias = x[2].to_vector();
  std::vector<float> expected(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    for (int64_t first = 0; first < depth; first += chain) {
      float sum = first == 0 ? bias[i % columns] : 0;
      for (int64_t k = first; k < first + chain; ++k) {
        sum = std::fma(a[i / columns * depth + k], b[i % columns * depth + k], sum);
      }
      expected[i] += sum;
    }
  }
  with_each_kernel_set([&] {
    EXPECT_EQ(linear(Variable(x[0]), Variable(x[1]), Variable(x[2])).value().to_vector(), expected);
  });
}

TEST(SumOrder, LeavingZerosOutOfAWeightsGradientChangesNoBits) {
  for (const int64_t filters : {6, 16, 70}) {
    const Tensors noise = noise_of({{23, 3, 14, 14}, {23, filters, 10, 10}});
    const Tensor& input = noise[0];
    const Tensor sparse = relu(noise[1] - 0.4);
    sparse.select(0, 0).fill(0);
    const Tensor dense = sparse.clone();
    dense.slice(1, 2, filters).slice(0, 1, 23).fill(1);
    const auto of_two_filters = [&](const Tensor& grad) {
      return internal::conv2d_backward_weight(grad, input, {filters, 3, 5, 5}, {}).slice(0, 0, 2);
    };
    EXPECT_TRUE(bytes_of(of_two_filters(sparse)) == bytes_of(of_two_filters(dense)));

    // Only a zero that is multiplied turns an infinity into NaN, which shows who left it out.
    input.select(0, 0).fill(infinity);
    with_each_kernel_set([&] {
      EXPECT_TRUE(std::isfinite(sum(of_two_filters(sparse)).item()));
      EXPECT_TRUE(std::isnan(sum(of_two_filters(dense)).item()));
    });
  }
}

// Many of these sums lie so close to the middle between two floats that a double cannot tell on
// which side, also among the subnormal numbers.
TEST(SumOrder, AFusedMultiplyAddRoundsOnce) {
  std::vector<float> factors;
  for (const float size : {1.0F, 0x1p-24F, 0x1p-75F, 0x1p64F}) {
    for (const float offset : {0.0F, 0x1p-23F, -0x1p-23F, 0x1p-12F}) {
      factors.insert(factors.end(), {size * (1 + offset), -size * (1 + offset)});
    }
  }
  const int64_t count = std::ssize(factors);
  const Variable column(Tensor::from(factors, {count, 1}));
  for (const float addend :
       {0.0F, 0x1p-100F, 1.0F, 1 + 0x1p-23F, -1 - 0x1p-23F, 0x1p-127F + 0x1p-149F, 0x1.fffffep127F,
        std::numeric_limits<float>::infinity()}) {
    std::vector<float> expected;
    for (const float a : factors) {
      for (const float b : factors) expected.push_back(std::fma(a, b, addend));
    }
    with_each_kernel_set([&] {
      const Variable bias(Tensor::full({count}, addend));
      EXPECT_EQ(linear(column, column, bias).value().to_vector(), expected) << addend;
    });
  }
}

TEST(SameBits, OfRandomTensors) {
  expect_the_same_bits({{1}}, [](const Variables& x) {
    Rng rng(2);
    return x[0] * randn({100'003}, rng);
  });
}

}  // namespace
}  // namespace lockstep::testing
