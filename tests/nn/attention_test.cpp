#include "lockstep/nn/attention.h"

#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/nn/activations.h"
#include "lockstep/nn/normalization.h"
#include "lockstep/nn/stochastic_depth.h"

namespace lockstep::nn {
namespace {

float largest_gap(const Tensor& a, const Tensor& b) {
  return max(abs(a - b)).item();
}

class MultiheadAttentionTest : public ::testing::Test {
 protected:
  static constexpr int64_t batch = 2;
  static constexpr int64_t heads = 3;
  static constexpr int64_t features = 12;

  MultiheadAttentionTest() {
    for (auto& [name, tensor] : layer.state_dict())
      tensor.copy_from(randn(tensor.shape(), rng) / 3);
  }

  Variable tokens(int64_t count) {
    return Variable::parameter(randn({batch, count, features}, rng));
  }

  /// The definition, with all the scores in memory and `terms` added to them.
  Variable by_definition(const Variable& query, const Variable& memory, const Variable& terms) {
    const std::vector<Variable> own = layer.parameters();
    const auto project = [&](const Variable& x, int64_t part) {
      return linear(x, own[0], own[1])
          .reshape({batch, -1, 3, heads, 4})
          .select(2, part)
          .transpose(1, 2);
    };
    const Variable scores = matmul(project(query, 0), project(memory, 1).transpose(2, 3)) / 2;
    const Variable mixed = matmul(softmax(scores + terms, -1), project(memory, 2));
    return linear(mixed.transpose(1, 2).flatten(2), own[2], own[3]);
  }

  void expect_alike(const Variable& actual, const Variable& expected,
                    std::vector<Variable> leaves) {
    EXPECT_LT(largest_gap(actual.value(), expected.value()), 1e-5);
    for (const Variable& parameter : layer.parameters()) leaves.push_back(parameter);
    // What remains is the difference of the two gradients.
    const Tensor upstream = randn(actual.shape(), rng);
    actual.backward({upstream});
    for (const Variable& leaf : leaves) EXPECT_GT(max(abs(leaf.grad())).item(), 0.01);
    expected.backward({-upstream});
    for (Variable& leaf : leaves) {
      EXPECT_LT(max(abs(leaf.grad())).item(), 1e-4);
      leaf.zero_grad();
    }
  }

  Rng rng{1};
  MultiheadAttention layer{{features, heads}, rng};
};

TEST_F(MultiheadAttentionTest, AttendsToItselfCausallyOrNot) {
  const Variable x = tokens(5);
  expect_alike(layer(x), by_definition(x, x, Tensor::zeros({})), {x});
  const Tensor is_later = greater(Tensor::arange(5), Tensor::arange(5).unsqueeze(1));
  const Tensor terms = is_later * -1e9;
  expect_alike(layer(x, x, x, {.is_causal = true}), by_definition(x, x, terms), {x});
  expect_alike(layer(x, x, x, {.is_hidden = is_later}), by_definition(x, x, terms), {x});
}

TEST_F(MultiheadAttentionTest, CombinesAllMasksOverOtherKeys) {
  const Variable query = tokens(3);
  const Variable memory = tokens(4);
  const Tensor hidden = Tensor::from<uint8_t>({0, 1, 0, 0, 0, 0, 7, 0, 0, 1, 1, 0}, {3, 4});
  const Tensor padding = Tensor::from<uint8_t>({0, 0, 0, 1, 0, 0, 1, 1}, {2, 4});
  const Variable bias = Variable::parameter(randn({batch * heads, 3, 4}, rng));
  const Tensor terms = (hidden + padding.reshape({2, 1, 1, 4})) * -1e9;
  expect_alike(layer(query, memory, memory, {hidden, bias, padding}),
               by_definition(query, memory, bias.reshape({batch, heads, 3, 4}) + terms),
               {query, memory, bias});
}

TEST_F(MultiheadAttentionTest, FollowsAutocast) {
  const Variable x = tokens(5);
  const Tensor exact = layer(x).value();
  const Autocast scope(DType::bfloat16);
  const Tensor rounded = layer(x).value();
  EXPECT_EQ(rounded.dtype(), DType::bfloat16);
  EXPECT_LT(largest_gap(rounded, exact), 0.1);
}

TEST_F(MultiheadAttentionTest, NamesWhatDoesNotFit) {
  const Variable x = tokens(3);
  const auto fails = [&](const char* words, const Variable& key, const AttentionMasks& masks) {
    EXPECT_THAT([&] { layer(x, key, key, masks); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words)));
  };
  const TensorOptions bytes{DType::uint8};
  fails("[batch, keys, 12], but got [2, 3, 12], [2, 3, 5]", Tensor::ones({2, 3, 5}), {});
  fails("is_hidden to be uint8", x, {.is_hidden = Tensor::ones({3, 3})});
  fails("is_hidden of shape [3, 3], [6, 3, 3]", x, {.is_hidden = Tensor::ones({3, 3, 3}, bytes)});
  fails("floating-point score_bias", x, {.score_bias = Tensor::ones({3, 3}, bytes)});
  fails("key_is_padding of shape [2, 3]", x, {.key_is_padding = Tensor::ones({3}, bytes)});
  EXPECT_THROW(MultiheadAttention({10, 3}, rng), Error);
}

TEST(MultiheadAttention, HasPyTorchsTensorsAndInitialisation) {
  Rng rng;
  const StateDict state = MultiheadAttention({.features = 64, .heads = 4}, rng).state_dict();
  EXPECT_EQ(state.size(), 4U);
  EXPECT_EQ(state.at("in_proj_weight").shape(), (Shape{192, 64}));
  EXPECT_NEAR(max(state.at("in_proj_weight")).item(), std::sqrt(6.0 / 256), 1e-3);
  EXPECT_NEAR(max(state.at("out_proj.weight")).item(), 1.0 / 8, 1e-3);
  EXPECT_EQ(max(abs(state.at("in_proj_bias"))).item(), 0);
  EXPECT_EQ(max(abs(state.at("out_proj.bias"))).item(), 0);

  MultiheadAttention plain({.features = 4, .heads = 2, .bias = false}, rng);
  EXPECT_EQ(plain.state_dict().size(), 2U);
  const Variable memory = Tensor::ones({1, 3, 4});
  EXPECT_EQ(plain(Tensor::ones({1, 2, 4}), memory, memory).shape(), (Shape{1, 2, 4}));
}

// The example of docs/transformers.md.
class EncoderBlock : public nn::Module {
 public:
  EncoderBlock(int64_t width, Rng& rng)
      : norm_(add_module("norm", nn::LayerNorm({.features = width}))),
        attention_(add_module("attention", nn::MultiheadAttention({width, 4}, rng))),
        mlp_(add_module("mlp", nn::Sequential{nn::LayerNorm({.features = width}),
                                              nn::Linear({width, 4 * width}, rng), nn::Gelu(),
                                              nn::Linear({4 * width, width}, rng)})),
        drop_(add_module("drop", nn::StochasticDepth(0.1, rng))) {}

  Variable encode(const Variable& tokens, const Tensor& is_padding) {
    const Variable x = norm_(tokens);
    const Variable mixed = tokens + drop_(attention_(x, x, x, {.key_is_padding = is_padding}));
    return mixed + drop_(mlp_(mixed));
  }

 private:
  nn::LayerNorm& norm_;
  nn::MultiheadAttention& attention_;
  nn::Sequential& mlp_;
  nn::StochasticDepth& drop_;
};

TEST(MultiheadAttention, PaddingChangesNoOtherToken) {
  Rng rng;
  EncoderBlock block(8, rng);
  block.eval();
  const Tensor padded = randn({1, 3, 8}, rng);
  EXPECT_EQ(block.encode(padded, Tensor::from<uint8_t>({0, 0, 1}, {1, 3}))
                .value()
                .slice(1, 0, 2)
                .to_vector(),
            block.encode(padded.slice(1, 0, 2), {}).value().to_vector());
}

}  // namespace
}  // namespace lockstep::nn
