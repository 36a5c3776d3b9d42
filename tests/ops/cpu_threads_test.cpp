#include <algorithm>
#include <cstring>
#include <string>

#include "lockstep/autograd/image_ops.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/tensor/cpu.h"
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

void expect_the_same_bits(const std::vector<Shape>& shapes, const Function& function) {
  SCOPED_TRACE("first input " + to_string(shapes[0]));
  const Tensors inputs = noise_of(shapes);
  const int original = cpu::threads();
  with_each_kernel_set([&] {
    const auto alone = run(function, inputs, 1);
    for (const int threads : {2, 3}) {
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

TEST(ThreadCount, ChangesNoBitOfElementwiseOperations) {
  expect_the_same_bits({{301, 503}, {503}, {301, 1}}, [](const Variables& x) {
    return tanh(x[0] * x[1]) + exp(x[0]) / (1 + sigmoid(x[2]));
  });
}

TEST(ThreadCount, ChangesNoBitOfReductions) {
  for (const Dims& dims : {Dims{}, {0}, {2}, {0, 1}, {1, 2}, {0, 2}}) {
    expect_the_same_bits({{7, 101, 263}}, [&](const Variables& x) { return mean(x[0], dims); });
  }
  expect_the_same_bits({{301, 503}},
                       [](const Variables& x) { return softmax(x[0], 0) + log_softmax(x[0], 1); });
}

TEST(ThreadCount, ChangesNoBitOfMatrixProducts) {
  const auto product = [](const Variables& x) { return matmul(x[0], x[1]); };
  expect_the_same_bits({{131, 257}, {257, 193}}, product);
  expect_the_same_bits({{5, 20'011}, {20'011, 7}}, product);
  expect_the_same_bits({{701}, {701, 301}}, product);
  expect_the_same_bits({{5, 67, 70}, {70, 33}}, product);
  expect_the_same_bits({{128, 400}, {120, 400}, {120}},
                       [](const Variables& x) { return linear(x[0], x[1], x[2]); });
}

TEST(ThreadCount, ChangesNoBitOfWinogradConvolutions) {
  expect_the_same_bits({{13, 24, 17, 18}, {70, 24, 3, 3}, {70}}, convolution({.padding = 1}));
  expect_the_same_bits({{5, 130, 4, 4}, {192, 130, 3, 3}, {192}}, convolution({.padding = 1}));
}

TEST(ThreadCount, ChangesNoBitOfWinogradWithManyChannelsOrStrideTwo) {
  expect_the_same_bits({{33, 200, 5, 5}, {200, 200, 3, 3}, {200}}, convolution({.padding = 1}));
  expect_the_same_bits({{37, 64, 16, 16}, {70, 64, 3, 3}, {70}},
                       convolution({.stride = 2, .padding = 1}));
}

TEST(ThreadCount, ChangesNoBitOfOtherConvolutions) {
  expect_the_same_bits({{37, 6, 14, 14}, {16, 6, 5, 5}, {16}}, convolution({}));
  expect_the_same_bits({{1, 3, 97, 95}, {32, 3, 7, 7}, {32}}, convolution({.stride = 2}));
  expect_the_same_bits({{37, 64, 8, 8}, {128, 64, 1, 1}, {128}}, convolution({.stride = 2}));
}

/// Each has several tasks, and sums that are long enough to be cut.
void for_each_grouped_layer(
    const std::function<void(const std::vector<Shape>&, const Function&)>& check) {
  check({{37, 35, 20, 20}, {35, 1, 3, 3}, {35}}, convolution({.padding = 1, .groups = 35}));
  check({{2, 19, 97, 95}, {38, 1, 5, 5}, {38}}, convolution({.stride = 2, .groups = 19}));
  check({{37, 8, 20, 20}, {8, 2, 3, 3}, {8}}, convolution({.groups = 4}));
  check({{5, 32, 15, 15}, {32, 4, 13, 13}, {32}}, convolution({.padding = 6, .groups = 8}));
  check({{5, 32, 15, 15}, {32, 8, 9, 9}, {32}}, convolution({.padding = 4, .groups = 4}));
  check({{9, 140, 13, 13}, {150, 70, 3, 3}, {150}}, convolution({.padding = 1, .groups = 2}));
  check({{9, 900, 14, 14}, {120, 300, 1, 1}, {120}}, convolution({.groups = 3}));
}

TEST(ThreadCount, ChangesNoBitOfGroupedConvolutions) {
  for_each_grouped_layer(expect_the_same_bits);
}

// The portable kernels are left out: on x86 they have no fused multiply-add.
TEST(VectorWidth, ChangesNoBitOfGroupedConvolutions) {
  if (std::ranges::count(cpu::supported_instruction_sets(), "avx512") == 0) {
    GTEST_SKIP() << "this machine has no AVX-512";
  }
  const std::string original = cpu::instruction_set();
  for_each_grouped_layer([](const std::vector<Shape>& shapes, const Function& function) {
    const Tensors inputs = noise_of(shapes);
    const auto run_with = [&](const char* instruction_set) {
      cpu::set_instruction_set(instruction_set);
      return run(function, inputs, cpu::threads());
    };
    EXPECT_TRUE(run_with("avx2") == run_with("avx512")) << to_string(shapes[0]);
  });
  cpu::set_instruction_set(original);
}

TEST(ThreadCount, ChangesNoBitOfPooling) {
  expect_the_same_bits({{13, 35, 17, 17}}, [](const Variables& x) {
    const Pool2dOptions overlapping{.kernel = 3, .stride = 2, .padding = 1};
    return max_pool2d(x[0], overlapping) + avg_pool2d(x[0], overlapping) +
           adaptive_avg_pool2d(x[0], 9);
  });
}

TEST(ThreadCount, ChangesNoBitOfBatchNorm) {
  for (const Shape& shape : {Shape{37, 35, 11, 11}, {4001, 35}}) {
    expect_the_same_bits({shape, {35}, {35}, shape}, [](const Variables& x) {
      return batch_norm(x[0], x[1], x[2], {}, {.residual = x[3], .relu = true});
    });
  }
}

TEST(ThreadCount, ChangesNoBitOfRandomTensors) {
  expect_the_same_bits({{1}}, [](const Variables& x) {
    Rng rng(2);
    return x[0] * randn({100'003}, rng);
  });
}

}  // namespace
}  // namespace lockstep::testing
