#include "lockstep/nn/vit.h"

#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/tensor/cpu.h"

namespace lockstep::nn {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

/// Numbers that Python can make too.
Tensor chirp(const Shape& shape, int phase) {
  std::vector<float> values(shape.numel());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(std::sin(static_cast<double>(i * i) * 0.37 + phase) / 2);
  return Tensor::from(values, shape);
}

StateDict gradients_of(const Variable& loss, Module& model) {
  for (Variable& parameter : model.parameters()) parameter.zero_grad();
  loss.backward();
  StateDict grads;
  for (const auto& [name, parameter] : model.named_parameters())
    grads[name] = parameter.grad().clone();
  return grads;
}

TEST(Vit, TinyHasTimmsTensorsAndInitialisation) {
  Rng rng;
  const StateDict state = vit_tiny({}, rng).state_dict();
  int64_t count = 0;
  for (const auto& [name, tensor] : state) count += tensor.numel();
  EXPECT_EQ(count, 5717416);
  EXPECT_EQ(state.size(), 152U);
  EXPECT_EQ(state.at("pos_embed").shape(), (Shape{1, 197, 192}));
  for (const auto& [name, deviation] : {std::pair("cls_token", 1e-6),
                                        {"pos_embed", 0.02},
                                        {"patch_embed.proj.weight", 1 / std::sqrt(3 * 768)},
                                        {"blocks.11.attn.qkv.weight", 0.02},
                                        {"blocks.0.attn.proj.bias", 0},
                                        {"blocks.0.mlp.fc2.weight", 0.02},
                                        {"blocks.0.norm2.weight", 1},
                                        {"head.weight", 0.02}}) {
    EXPECT_NEAR(sqrt(mean(pow(state.at(name), 2))).item(), deviation, deviation * 0.15) << name;
  }
}

// The figures are those of timm's VisionTransformer with dynamic_img_size, in float64.
TEST(Vit, MatchesTimmAtItsOwnSizeAndAtAnother) {
  Rng rng;
  Sequential model = vit({8, 2, 2}, {3, 8, 2, 1}, rng);
  int phase = 0;
  for (auto& [name, tensor] : model.state_dict()) tensor.copy_from(chirp(tensor.shape(), phase++));
  const auto figures = [&](const Shape& shape) {
    const Variable logits = model(chirp(shape, 0));
    const StateDict grads = gradients_of(logits.select(1, 0), model);
    std::vector<float> all = logits.value().to_vector();
    for (const char* name : {"pos_embed", "blocks.0.attn.qkv.weight"})
      all.push_back(sum(abs(grads.at(name))).item());
    return all;
  };
  EXPECT_THAT(figures({1, 1, 8, 8}),
              Pointwise(FloatNear(2e-6), {0.4114928, -0.4228173, 0.2135156, 0.1710283, 0.2932871}));
  EXPECT_THAT(figures({1, 1, 4, 14}),
              Pointwise(FloatNear(2e-6), {0.4115446, -0.4196722, 0.2205212, 0.1733523, 0.3110285}));
}

/// Wide enough, and with enough tokens, for Strassen's algorithm. Their number, 455, is odd.
class WideVit : public ::testing::Test {
 protected:
  WideVit() {
    for (auto& [name, tensor] : model.state_dict()) tensor += randn(tensor.shape(), rng) * 0.05;
  }

  StateDict gradients() { return gradients_of(sum(pow(model(images), 2)), model); }

  Rng rng;
  Sequential model = vit({96, 2, 2}, {3, 8, 1, 1}, rng);
  Tensor images = randn({7, 1, 8, 8}, rng);
};

TEST_F(WideVit, TrainsWithTheGradientsOfPlainProducts) {
  const StateDict fast = gradients();
  model.eval();
  for (const auto& [name, plain] : gradients())
    EXPECT_LT(max(abs(fast.at(name) - plain)).item(), 1e-4 * max(abs(plain)).item()) << name;
}

TEST_F(WideVit, TrainsWithTheSameBitsOnAnyThreadsAndInstructionSet) {
  const int threads = cpu::threads();
  const std::string best = cpu::instruction_set();
  cpu::set_threads(1);
  const StateDict expected = gradients();
  cpu::set_threads(5);
  for (const std::string& set : cpu::supported_instruction_sets()) {
    cpu::set_instruction_set(set);
    for (const auto& [name, grad] : gradients())
      EXPECT_TRUE(grad.to_vector() == expected.at(name).to_vector()) << name << " with " << set;
  }
  cpu::set_threads(threads);
  cpu::set_instruction_set(best);
}

TEST_F(WideVit, ScoresAPictureAlikeInAnyBatch) {
  model.eval();
  EXPECT_EQ(model(images).value().slice(0, 2, 7).to_vector(),
            model(images.slice(0, 2, 7)).value().to_vector());
}

TEST_F(WideVit, FollowsAutocast) {
  const Tensor exact = model(images).value();
  const Autocast scope(DType::bfloat16);
  const Tensor rounded = model(images).value();
  EXPECT_EQ(rounded.dtype(), DType::bfloat16);
  EXPECT_LT(max(abs(rounded - exact)).item(), 0.05);
}

TEST(Vit, DropsItsLastBlockAtTheFullRate) {
  Rng rng;
  Sequential model = vit({4, 2, 1}, {2, 2, 1, 1, 1.0}, rng);
  const StateDict grads = gradients_of(sum(pow(model(randn({2, 1, 2, 2}, rng)), 2)), model);
  EXPECT_GT(max(abs(grads.at("blocks.0.mlp.fc2.bias"))).item(), 0);
  EXPECT_EQ(max(abs(grads.at("blocks.1.mlp.fc2.bias"))).item(), 0);
}

TEST(Vit, RefusesImpossibleSizes) {
  Rng rng;
  EXPECT_THROW(vit({10, 1, 3}, {}, rng), Error);
  EXPECT_THROW(vit_tiny({.image_size = 8}, rng), Error);
  EXPECT_THROW(vit_tiny({.drop_path_rate = 2}, rng), Error);
}

}  // namespace
}  // namespace lockstep::nn
